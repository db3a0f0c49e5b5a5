"""What docker-compose.yml and the Dockerfile promise, as far as it shows without Docker."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_ports_are_on_loopback():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 2
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert not any("network_mode" in service for service in SERVICES.values())


def test_no_secret_has_a_default():
    secrets = [
        (value, "profiles" in service)
        for service in SERVICES.values()
        for name, value in service["environment"].items()
        if re.search("PASSWORD|SECRET", name)
    ]
    assert len(secrets) >= len(SERVICES)
    for value, in_profile in secrets:
        required = re.fullmatch(r"\$\{\w+:\?set it .+\}", value)
        assert required or (in_profile and re.fullmatch(r"\$\{\w+:-\}", value)), value


def test_no_variable_goes_into_a_command():
    commands = [word for service in SERVICES.values() for word in service.get("command", [])]
    assert "migrate" in commands
    assert not any("$" in word for word in commands)


def test_only_the_server_knows_the_superusers_password():
    assert [name for name in SERVICES if "POSTGRES_PASSWORD" in str(SERVICES[name])] == ["postgres"]
    assert {SERVICES[name]["environment"]["PGUSER"] for name in ("migrate", "worker")} == {
        "dbcluster"
    }


def test_the_worker_starts_after_the_migration_and_superset_only_when_asked():
    always = [name for name, service in SERVICES.items() if "profiles" not in service]
    assert always == ["postgres", "migrate", "worker"]
    assert SERVICES["worker"]["depends_on"] == {
        "migrate": {"condition": "service_completed_successfully"}
    }


def test_every_built_image_leaves_root():
    stages = re.split(r"(?m)^FROM .* AS ", (ROOT / "Dockerfile").read_text())[1:]
    users = {stage.split()[0]: re.findall(r"(?m)^USER (\w+)", stage) for stage in stages}
    built = {service["build"]["target"] for service in SERVICES.values() if "build" in service}
    assert built == {"dbcluster", "superset"}
    assert users == {target: [target] for target in built}


def test_configs_are_files_as_inline_content_needs_a_recent_compose():
    configs = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["configs"]
    assert all((ROOT / config["file"]).exists() for config in configs.values())
