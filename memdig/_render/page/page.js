"use strict";
// Users' text is only ever set as textContent or as a title, never parsed as HTML.

const BOX_HEIGHT = 40;
const CHART_LEVELS = 7;
const NARROWEST_BOX = 0.002;
const NARROWEST_LABEL = 0.03;
const PAGE_ROWS = 200;
const CHART_HELP = "Click a part to zoom in, and the top one to zoom out.";

const byId = (id) => document.getElementById(id);

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

// `trail` holds the boxes from the root down to the one that fills the width.
function drawChart(trail) {
  const chart = byId("chart");
  const hint = byId("hint");
  let levels = 0;

  function drawBox(boxes, left, width, level) {
    const box = boxes.at(-1);
    const button = add(chart, "button", "", box.tone);
    if (width >= NARROWEST_LABEL) {
      add(button, "span", box.name);
      add(button, "span", box.label);
    }
    button.title = box.hint;
    button.style.left = `${left * 100}%`;
    button.style.width = `${width * 100}%`;
    button.style.top = `${level * BOX_HEIGHT}px`;
    if ("strength" in box) button.style.setProperty("--strength", `${30 + 70 * box.strength}%`);
    button.onmouseenter = button.onfocus = () => (hint.textContent = box.hint);
    button.onclick = () => {
      drawChart(level === 0 && boxes.length > 1 ? boxes.slice(0, -1) : boxes);
      chart.firstChild.focus({ preventScroll: true });
    };
    levels = Math.max(levels, level + 1);
    if (level + 1 === CHART_LEVELS) return;
    for (const child of box.children) {
      const share = (width * child.size) / (box.size || 1);
      if (share >= NARROWEST_BOX) drawBox([...boxes, child], left, share, level + 1);
      left += share;
    }
  }

  chart.replaceChildren();
  drawBox(trail, 0, 1, 0);
  // It never gets shorter, so that zooming does not move the page under the pointer.
  chart.style.height = `${Math.max(levels * BOX_HEIGHT, chart.offsetHeight)}px`;
  hint.textContent = CHART_HELP;
  byId("trail").replaceChildren();
  trail.slice(0, -1).forEach((box, at) => {
    add(byId("trail"), "button", box.name).onclick = () => drawChart(trail.slice(0, at + 1));
  });
}

// Only the rows asked for become elements, which keeps a table of any length quick.
function setUpTable(columns) {
  const table = byId("table");
  const body = table.tBodies[0];
  const order = Array.from(columns[0].rows.keys());
  const searched = columns.filter(({ style }) => style !== "number" && style !== "delta");
  let matches = order;

  function showMore() {
    for (const row of matches.slice(body.rows.length, body.rows.length + PAGE_ROWS)) {
      const line = add(body, "tr");
      for (const { rows, labels, hints, style } of columns) {
        const cell = add(line, "td", labels[rows[row]], style);
        if (hints) cell.title = hints[rows[row]];
        if (style === "delta" && cell.textContent.startsWith("+")) cell.classList.add("up");
        if (style === "delta" && cell.textContent.startsWith("-")) cell.classList.add("down");
      }
    }
    const [found, all] = [matches, order].map((rows) => rows.length.toLocaleString("en"));
    byId("count").textContent = found === all ? all : `${found} of ${all}`;
    byId("more").hidden = body.rows.length === matches.length;
  }

  function search() {
    matches = order;
    for (const word of byId("search").value.toLowerCase().split(/\s+/).filter(Boolean)) {
      const hits = searched.map((column) => {
        column.lowered ??= column.labels.map((label) => label.toLowerCase());
        return column.lowered.map((label) => label.includes(word));
      });
      matches = matches.filter((row) => searched.some(({ rows }, at) => hits[at][rows[row]]));
    }
    body.replaceChildren();
    showMore();
  }

  function sortBy(column, header) {
    const was = header.getAttribute("aria-sort");
    const descending = was ? was === "ascending" : !searched.includes(column);
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    order.sort((a, b) => (descending ? -1 : 1) * (column.rows[a] - column.rows[b]) || a - b);
    search();
  }

  for (const column of columns) {
    const header = add(table.tHead.rows[0], "th", "", column.style);
    add(header, "button", column.name);
    header.onclick = () => sortBy(column, header);
  }
  byId("search").oninput = search;
  byId("more").onclick = showMore;
  search();
}

const data = JSON.parse(byId("data").textContent);
drawChart([data.chart]);
setUpTable(data.columns);
