// The Markdown that models write, as elements. HTML in it stays text, and a link or an image is
// shown with its address, so that nothing can be loaded or followed.

const MAX_NESTING = 12;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[`*_#|~>+.!-])/, // Not \( or \[, which open LaTeX.
    /(?<ticks>`{1,3})(?<code>[^`\n].*?)\k<ticks>/,
    // In code such as a[i](j) or 2**3**4, the marks follow a word or a bracket.
    /(?<![\w\])])!?\[(?<link>[^[\]\n]*)\]\((?<target>(?:\w+:|www\.|\.{0,2}\/|#)[^()\s]+)\)/,
    /(?<!\w)\*\*(?<strong>\S(?:.*?\S)?)\*\*(?!\*)/,
    /~~(?<del>\S(?:.*?\S)?)~~/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_](?:[^*_\n]*[^\s*_])?)\k<mark>(?!\w)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

function inlineElement({ escaped, code, link, target, ...styles }, depth) {
  if (escaped) return escaped;
  if (code) return html("code", code);
  if (target) return [inline(link, depth), " ", html("small", `(${target})`)];
  const tag = ["strong", "del", "em"].find((name) => styles[name]);
  return html(tag, inline(styles[tag], depth));
}

function inline(text, depth = 0) {
  if (depth > MAX_NESTING) return text;
  const parts = [];
  let done = 0;
  for (const found of text.matchAll(INLINE)) {
    parts.push(text.slice(done, found.index), inlineElement(found.groups, depth + 1));
    done = found.index + found[0].length;
  }
  return [parts, text.slice(done)];
}

const FENCE = /^\s*(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^#{1,6}\s+(.*)/s;
const RULE = /^(-{3,}|\*{3,}|_{3,})\s*$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ ?(?:[-*+]|(\d{1,9})[.)]) +/;
const isDivider = (line = "") =>
  /^[\s|:-]+$/.test(line) && line.includes("|") && line.includes("-");

// Removes the first lines, for as long as they pass the test, and returns them.
function takeWhile(lines, test) {
  const end = lines.findIndex((line, at) => !test(line, at));
  return lines.splice(0, end < 0 ? lines.length : end);
}

// Words after the opening fence stand over the code, and those after the closing one follow it.
function codeBlock(lines) {
  const [, fence, language] = lines.shift().match(FENCE);
  const closing = new RegExp(`^\\s*${fence}+(\\s+|$)`);
  const code = takeWhile(lines, (line) => !closing.test(line));
  if (lines.length) lines[0] = lines[0].replace(closing, "");
  return [language.trim() && html("p.language", language), html("pre", code.join("\n"))];
}

function listBlock(lines, depth) {
  const [, start] = lines[0].match(ITEM);
  const items = [];
  while (ITEM.test(lines[0] ?? "") && !lines[0].match(ITEM)[1] === !start) {
    const [marker, value] = lines[0].match(ITEM);
    const first = lines.shift().slice(marker.length);
    const indent = new RegExp(`^( {1,${marker.length}}|\t)`);
    const rest = takeWhile(lines, (line) => /^( {2}|\t|$)/.test(line));
    const inner = [first, ...rest.map((line) => line.replace(indent, ""))];
    items.push(html("li", { value }, blocks(inner, depth + 1)));
  }
  return html(start ? "ol" : "ul", { start }, items);
}

function tableBlock(lines) {
  const cellsOf = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  function row(tag, line) {
    const cells = cellsOf(line).map((text) => html(tag, inline(text.trim())));
    return html("tr", cells);
  }
  const [head, , ...body] = takeWhile(lines, (line) => line.includes("|"));
  return html("table", [row("th", head), body.map((line) => row("td", line))]);
}

function block(lines, depth) {
  const [first] = lines;
  if (FENCE.test(first)) return codeBlock(lines);
  if (HEADING.test(first)) return html("h6", inline(lines.shift().match(HEADING)[1]));
  if (RULE.test(first)) return lines.shift() && html("hr");
  if (ITEM.test(first)) return listBlock(lines, depth);
  if (first.includes("|") && isDivider(lines[1])) return tableBlock(lines);
  if (QUOTE.test(first)) {
    const quoted = takeWhile(lines, (line) => QUOTE.test(line));
    const inner = quoted.map((line) => line.replace(QUOTE, ""));
    return html("blockquote", blocks(inner, depth + 1));
  }
  const opensBlock = (line, at) =>
    [FENCE, HEADING, RULE, ITEM, QUOTE].some((kind) => kind.test(line)) || isDivider(lines[at + 1]);
  const paragraph = takeWhile(lines, (line, at) => !at || (line.trim() && !opensBlock(line, at)));
  return html("p", inline(paragraph.join("\n")));
}

function blocks(lines, depth) {
  if (depth > MAX_NESTING) return lines.join("\n");
  const made = [];
  while (lines.length) {
    if (lines[0].trim()) made.push(block(lines, depth));
    else lines.shift();
  }
  return made;
}

const markdown = (text) => blocks(text.split(/\r?\n/), 0);
