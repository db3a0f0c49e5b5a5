// Text that leaves its box, is too small, overlaps in a picture or breaks within a number.
() => {
  const faults = [];
  const report = (what, element, text) =>
    faults.push(`${what} in #${element.closest("[id]:is(section, header)")?.id}: ${text.slice(0, 40)}`);
  const page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) faults.push("the page scrolls sideways");

  const sticksOut = (inner, outer, isPicture) =>
    inner.left < outer.left - 1 || inner.right > outer.right + 1 ||
    (isPicture && (inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2));

  const range = document.createRange();
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, parent = node.parentElement;
    if (!node.data.trim() || !parent.checkVisibility()) continue;
    range.selectNodeContents(node);
    const bounds = range.getBoundingClientRect();
    if (!bounds.width) continue;
    for (let box = parent; (box = box.parentElement.closest("svg, td, th, dd, li, article, section, body")); ) {
      if (sticksOut(bounds, box.getBoundingClientRect(), box.tagName == "svg")) report("cut off", parent, node.data);
      if (box == document.body) break;
    }
    if (parent.matches("td, th") && sticksOut(bounds, parent.getBoundingClientRect())) report("cut off", parent, node.data);
    for (const number of node.data.matchAll(/(?<!\S)\d[\d.,]{0,14}\d%?(?!\S)/g)) {
      range.setStart(node, number.index);
      range.setEnd(node, number.index + number[0].length);
      if (new Set([...range.getClientRects()].map(each => each.top)).size > 1) report("broken number", parent, number[0]);
    }
  }

  for (const picture of document.querySelectorAll("svg")) {
    if (!picture.checkVisibility()) continue;
    const scale = picture.clientWidth / picture.viewBox.baseVal.width;
    const labels = [...picture.querySelectorAll("text")].map(each => [each, each.getBoundingClientRect()]);
    labels.forEach(([label, a], i) => {
      if (parseFloat(getComputedStyle(label).fontSize) * scale < 7) report("too small", label, label.textContent);
      for (const [other, b] of labels.slice(0, i)) {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 2 && down > 2) report("overlap", label, `${label.textContent} and ${other.textContent}`);
      }
    });
  }
  return faults;
}
