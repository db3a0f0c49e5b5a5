"""The default memory limit follows the control group, in either version."""

import pytest

from dbcluster.runtime.memory import cgroup_limits

V1 = "memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 500}),
        (
            "0::/a.slice/b.service",
            {"a.slice/memory.max": 500, "a.slice/b.service/memory.max": "max"},
        ),
        ("5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n0::/", {f"memory/{V1}": 500}),
        ("4:memory:/batch", {f"memory/{V1}": 2**63 - 4096, f"memory/batch/{V1}": 500}),
    ],
    ids=["v2 container", "v2 service", "v1 container", "v1 service"],
)
def test_the_lowest_limit_is_found(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert min(cgroup_limits(tmp_path)) == 500


def test_no_control_group_is_no_limit(tmp_path):
    assert not list(cgroup_limits(tmp_path))
