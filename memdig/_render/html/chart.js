// The icicle chart. On a narrow screen, the style sheet stacks its boxes as a list of bars.

const NARROW_SCREEN = matchMedia("(max-width: 640px)");
const NARROWEST_BOX = 0.004;
const ICICLE = { levels: 7, smallestShare: NARROWEST_BOX };
const BARS = { levels: 4, smallestShare: 0.03 };
const FIRST_BARS = 10; // of the top box's children, this many are drawn even if small
const NARROWEST_LABEL = 0.03;
const MOST_MEMBERS = 200;
const CHART_HELP = "Choose a part to zoom in, and the top one or Escape to zoom out. The table follows.";
const ARROWS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

function madeBox(name, value, size, fields) {
  const label = formatSize(value);
  const tone = !data.isDiff ? "arrays" : value > 0 ? "grew" : value < 0 ? "shrank" : "rest";
  return { name, value, size, label, tone, hint: `${name}: ${label}`, children: [], rows: [], ...fields };
}

const rowsOf = (box) => box.rows.concat(box.children.flatMap(rowsOf));

// The `kept` boxes, and one that has the others inside.
function withRest(boxes, kept) {
  const rest = boxes.filter((box) => !kept.includes(box));
  if (rest.length < 2) return boxes;
  const more = sum(rest, (box) => box.more ?? 1);
  const [value, size] = [sum(rest, (box) => box.value), sum(rest, (box) => box.size)];
  const fields = { more, tone: "rest", children: rest };
  return [...kept, madeBox(`${withCommas(more)} more`, value, size, fields)];
}

// A fold's members are not in the tree, but the table has their arrays.
function memberBoxes(fold, table) {
  const pattern = new RegExp(`^${patternSource(fold.path, ".+?")}(?=$|[.[</ ])`);
  const members = new Map();
  const others = [];
  for (const row of rowsOf(fold)) {
    const { path, value, isSingle } = table.describe(row);
    const name = isSingle && !path.includes("[*]") && path.match(pattern)?.[0];
    if (!name) {
      others.push(row);
      continue;
    }
    if (!members.has(name)) members.set(name, []);
    const label = path.slice(name.length) || name;
    members.get(name).push(madeBox(label, value, Math.abs(value), { path, rows: [row] }));
  }
  const boxes = Array.from(members, ([path, inside]) => {
    const [value, size] = [sum(inside, (box) => box.value), sum(inside, (box) => box.size)];
    const children = inside.sort((a, b) => b.size - a.size);
    const { rows } = inside[0];
    const { parameter } = table.describe(rows[0]);
    const name = parameter ? `${path} for ${parameter}` : path;
    return madeBox(name, value, size, inside.length > 1 ? { path, children } : { path, rows });
  }).sort((a, b) => b.size - a.size);
  const left = fold.size - sum(boxes, (box) => box.size);
  const shown = withRest(boxes, boxes.slice(0, MOST_MEMBERS));
  if (!boxes.length || left <= 0) return shown;
  const value = fold.value - sum(boxes, (box) => box.value);
  return [...shown, madeBox("outside arrays", value, left, { tone: "rest", more: 0, rows: others })];
}

function setUpChart(table) {
  const [chart, hint, toggle] = ["chart", "hint", "members"].map(byId);
  // `trail` has the boxes from the root to the one that fills the width.
  let trail, members, showsMembers;

  function zoom(newTrail) {
    trail = newTrail;
    const box = trail.at(-1);
    const inFold = trail.some((step) => step.count > 1);
    const parent = trail.findLast((step) => step.path)?.path ?? "(root)";
    const name = box.path ?? `${parent}, ${box.name}`;
    table.follow(trail.length > 1 && { rows: new Set(rowsOf(box)), name, value: box.value, inFold });
    members = box.count > 1 ? memberBoxes(box, table) : [];
    showsMembers = members.length > 0;
    byId("trail").replaceChildren();
    trail.slice(0, -1).forEach((step, at) => {
      add(byId("trail"), "button", step.name).onclick = () => zoomAndFocus(trail.slice(0, at + 1));
    });
    draw();
  }

  // Zooming replaces the buttons, among them the one that had the focus.
  function zoomAndFocus(newTrail) {
    zoom(newTrail);
    const help = hint.textContent;
    chart.firstChild.focus({ preventScroll: true });
    hint.textContent = help;
  }

  function draw() {
    const layout = NARROW_SCREEN.matches ? BARS : ICICLE;
    const top = trail.at(-1);
    const undrawn = [];
    let levels = 0;

    function drawBox(steps, left, width, level) {
      const box = steps.at(-1);
      addButton(steps, left, width, level);
      levels = Math.max(levels, level + 1);
      if (level + 1 === layout.levels || (level && "more" in box)) return;
      const children = !level && showsMembers ? members : box.children;
      const scale = width / (Math.max(box.size, sum(children, (child) => child.size)) || 1);
      const isWide = (child, at) =>
        child.size * scale >= (!level && at < FIRST_BARS ? NARROWEST_BOX : layout.smallestShare);
      const wide = children.filter(isWide);
      if (level && !wide.some((child) => child.path)) return; // it shows whole until zoomed to
      withRest(children, wide).forEach((child, at) => {
        if (isWide(child, at)) drawBox([...steps, child], left, child.size * scale, level + 1);
        else undrawn.push(child);
        left += child.size * scale;
      });
    }

    chart.replaceChildren();
    drawBox(trail, 0, 1, 0);
    chart.firstChild.tabIndex = 0;
    // It never gets shorter, so that zooming does not move the page under the pointer.
    const tallest = Math.max(levels, chart.style.getPropertyValue("--levels"));
    chart.style.setProperty("--levels", tallest);
    const parts = counted(sum(undrawn, (box) => box.more || 1), "part");
    const size = formatSize(sum(undrawn, (box) => box.value));
    byId("undrawn").textContent = undrawn.length ? `Too small to draw: ${parts}, ${size}.` : "";
    toggle.hidden = !members.length || !top.children.length;
    toggle.textContent = showsMembers ? "Show the members together" : "Show each member";
    const isSum = top.count > 1 && !members.length;
    hint.textContent = isSum ? "The report has only the sum of these members." : CHART_HELP;
  }

  function addButton(steps, left, width, level) {
    const box = steps.at(-1);
    const button = add(chart, "button", "", box.tone);
    if (width >= NARROWEST_LABEL || NARROW_SCREEN.matches) {
      add(add(button, "span"), "bdi", box.name).dir = "ltr";
      add(button, "span", box.label);
    }
    button.title = box.hint;
    button.tabIndex = -1; // the whole chart is one tab stop
    button.style.cssText = `--left:${left * 100}%;--width:${width * 100}%;--level:${level}`;
    button.onmouseenter = button.onfocus = () => (hint.textContent = box.hint);
    button.onclick = () => zoomAndFocus(level === 0 && steps.length > 1 ? steps.slice(0, -1) : steps);
  }

  chart.onkeydown = (event) => {
    const buttons = [...chart.children];
    const next = buttons[buttons.indexOf(event.target) + ARROWS[event.key]];
    if (!next) return;
    event.preventDefault();
    for (const button of buttons) button.tabIndex = button === next ? 0 : -1;
    next.focus();
  };
  document.onkeydown = (event) => {
    const clearsSearch = event.target === byId("search") && event.target.value;
    if (event.key === "Escape" && trail.length > 1 && !clearsSearch) zoomAndFocus(trail.slice(0, -1));
  };
  toggle.onclick = () => {
    showsMembers = !showsMembers;
    draw();
  };
  NARROW_SCREEN.onchange = draw;
  zoom([data.chart]);
}

setUpChart(setUpTable(data.table));
