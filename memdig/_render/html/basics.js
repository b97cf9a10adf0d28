"use strict";
// The scripts of this folder are joined into one. Users' text is only ever set as textContent or
// as a title, never parsed as HTML.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const withCommas = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${withCommas(count)} ${noun}${count === 1 ? "" : "s"}`;

// As format_size writes it, and in a diff with a sign.
function formatSize(bytes) {
  const step = data.si ? 1000 : 1024;
  const sign = bytes < 0 ? "-" : bytes > 0 && data.isDiff ? "+" : "";
  let size = Math.abs(bytes);
  if (size < step) return `${sign}${size} B`;
  const prefixes = [...(data.si ? "kMGTPE" : "KMGTPE")];
  for (size /= step; Math.round(size * 10) >= step * 10 && prefixes.length > 1; size /= step) {
    prefixes.shift();
  }
  return `${sign}${(Math.round(size * 10) / 10).toFixed(1)} ${prefixes[0]}${data.si ? "" : "i"}B`;
}

const ANY_ITEM = String.raw`(?:\[(?:'[^']*'|"[^"]*"|[^\]'"])*\]|<value [^>]*>|\.\d+\b)`;

// `[*]` stands for one item of a container. Any other `*`, or a gap in a shortened path, is `any`.
function patternSource(path, any) {
  const wildcards = { "[*]": ANY_ITEM, "*": any, "\u2026": any };
  return path.replace(/\[\*\]|[\u2026\\^$.*+?()[\]{}|]/g, (text) => wildcards[text] ?? `\\${text}`);
}
