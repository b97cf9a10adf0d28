// The table. Only the rows asked for become elements, which keeps one of any length quick.

const PAGE_ROWS = 200;
const FEW_BYTES = 16 * 1024;
const [SINGLE, FOLD, OUTSIDE_ARRAYS] = [0, 1, 2];

// As torch spells a path: `['model'].h[0]` is `.model.h.0`.
const dotted = (path) => path.replace(/\[(?:(\d+)|'([^']*)')\]/g, ".$1$2");

// A row is a number. `folds` has the fold that it is a member of, or -1.
function setUpTable({ columns, kinds, values, folds, paths, otherPaths, parameters }) {
  const table = byId("table");
  const body = table.tBodies[0];
  const order = Array.from(kinds.keys());
  const searched = columns.filter(({ style }) => style !== "number" && style !== "delta");
  const pathOf = (row) => paths[row] ?? columns[0].labels[columns[0].rows[row]];
  const ofKind = (rows, kind) => rows.filter((row) => kinds[row] === kind);
  const bytesOf = (rows) => sum(rows, (row) => values[row]);
  const singleCount = ofKind(order, SINGLE).length;
  const foldSizes = new Map(Array.from(byFold(order), ([fold, rows]) => [fold, rows.length]));
  const opened = new Set();
  let zoomed = null;
  let listed = [];

  function byFold(rows) {
    const members = new Map();
    for (const row of rows.filter((row) => folds[row] >= 0)) {
      if (!members.has(folds[row])) members.set(folds[row], []);
      members.get(folds[row]).push(row);
    }
    return members;
  }

  const inZoom = () =>
    order.filter((row) => kinds[row] !== FOLD && (!zoomed || zoomed.rows.has(row)));

  function searchWords() {
    const words = byId("search").value.replace(/<(buffer|backing)>/g, "").split(/\s+/);
    return words.filter((word) => word && !word.startsWith("\xd7")); // a fold's count
  }

  // A word is looked for in a row's cells, and in all of its paths in either spelling.
  function search(rows, word) {
    const source = (text) => patternSource(text.replace(/^\*+|\*+$/g, ""), ".*?");
    const end = /\.\d+$/.test(word) ? "(?!\\d)" : ""; // h.1 is not h.10
    const typed = new RegExp(source(word) + end, "i");
    const spelt = new RegExp(source(dotted(word)) + (word.endsWith("]") ? "(?=$|[.<[])" : end), "i");
    const hits = searched.map(({ labels }) => labels.map((label) => typed.test(label)));
    const isHit = (path) => typed.test(path) || spelt.test(dotted(path));
    return rows.filter(
      (row) =>
        searched.some((column, at) => hits[at][column.rows[row]]) ||
        [pathOf(row)].concat(otherPaths[row] ?? [], parameters[row] ?? []).some(isHit),
    );
  }

  function refresh(length = PAGE_ROWS) {
    const words = searchWords();
    const found = words.reduce(search, inZoom());
    const [singles, others] = [ofKind(found, SINGLE), ofKind(found, OUTSIDE_ARRAYS)];
    const notable = singles.length ? Math.max(bytesOf(found) / 100, FEW_BYTES) : 0;
    const isListed = (row) => values[row] >= notable || !values[row]; // a link has no bytes
    const shown = new Set([...singles, ...others.filter(isListed)]);
    // A fold takes the place of its members only where they all match, and were not asked for.
    const members = words.length || zoomed?.inFold ? new Map() : byFold(singles);
    for (const [fold, rows] of members) {
      if (rows.length < foldSizes.get(fold)) continue;
      rows.forEach((row) => shown.delete(row));
      shown.add(fold);
    }
    listed = order
      .filter((row) => shown.has(row))
      .flatMap((row) => [row, ...(opened.has(row) ? members.get(row) : [])])
      .map((row) => ({ row, isMember: !shown.has(row) }));
    byId("count").textContent = summary(singles, others, words.length > 0);
    body.replaceChildren();
    showMore(length);
  }

  function summary(singles, others, isSearch) {
    const all = counted(singleCount, data.isDiff ? "change" : "array");
    const some = singles.length < singleCount ? `${withCommas(singles.length)} of ` : "";
    const outside = bytesOf(others) ? `, and ${formatSize(bytesOf(others))} outside arrays` : "";
    const listed = bytesOf(singles) + bytesOf(others);
    const bytes = zoomed && !isSearch ? zoomed.value : listed;
    // An array's bytes can lie in several boxes, and its row is in only one.
    const gap = formatSize(Math.abs(bytes - listed));
    let elsewhere = bytes > listed ? `, and ${gap} of arrays listed elsewhere` : "";
    if (bytes < listed) elsewhere = `, less ${gap} drawn elsewhere`;
    const isPart = (isSearch || zoomed) && !data.isDiff;
    const share = isPart ? ` (${((100 * bytes) / (data.chart.size || 1)).toFixed(1)}% of all)` : "";
    const where = zoomed ? `In ${zoomed.name}: ` : "";
    return `${where}${some}${all}, ${formatSize(bytesOf(singles))}${outside}${elsewhere}${share}`;
  }

  function showMore(length) {
    for (const { row, isMember } of listed.slice(body.rows.length, length)) {
      const line = add(body, "tr", "", isMember ? "member" : "");
      for (const { name, rows, labels, hints, style } of columns) {
        const cell = add(line, "td", labels[rows[row]], style);
        cell.dataset.name = name;
        if (hints) cell.title = hints[rows[row]];
        if (style === "delta" && values[row]) cell.classList.add(values[row] > 0 ? "up" : "down");
      }
      if (kinds[row] === FOLD) addOpener(line, row);
    }
    const rest = listed.slice(body.rows.length);
    const size = formatSize(sum(rest, ({ row, isMember }) => (isMember ? 0 : values[row])));
    byId("more").hidden = !rest.length;
    const more = `${withCommas(rest.length)} more`;
    byId("more").textContent = rest[0]?.isMember ? more : `${more}, ${size}`;
  }

  function addOpener(line, fold) {
    const [cell, at] = [line.cells[0], line.sectionRowIndex];
    const button = add(cell, "button", cell.textContent);
    cell.replaceChildren(button);
    button.setAttribute("aria-expanded", opened.has(fold));
    button.onclick = () => {
      if (!opened.delete(fold)) opened.add(fold);
      refresh(at + PAGE_ROWS);
      body.rows[at].querySelector("button").focus({ preventScroll: true });
    };
  }

  function sortBy(column, header) {
    const was = header.getAttribute("aria-sort");
    const descending = was ? was === "ascending" : !searched.includes(column);
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    order.sort((a, b) => (descending ? -1 : 1) * (column.rows[a] - column.rows[b]) || a - b);
    refresh();
  }

  for (const column of columns) {
    const header = add(table.tHead.rows[0], "th", "", column.style);
    add(header, "button", column.name);
    header.onclick = () => sortBy(column, header);
  }
  byId("search").oninput = () => refresh();
  window.onpageshow = () => refresh(); // after Back, the browser fills the search box in again
  byId("more").onclick = () => {
    const first = body.rows.length;
    showMore(first + PAGE_ROWS);
    if (!byId("more").hidden) return;
    body.rows[first].tabIndex = -1; // the button is gone, and would take the focus with it
    body.rows[first].focus();
  };
  return {
    follow(zoom) {
      zoomed = zoom || null;
      refresh();
    },
    describe: (row) => ({
      path: pathOf(row),
      value: values[row],
      isSingle: kinds[row] === SINGLE,
      parameter: parameters[row],
    }),
  };
}
