// What a case gave the judge to read: texts, conversations, images, context and tools.

const verbatim = (text) => html("pre", { dir: "auto" }, text);

function prose(text) {
  if (!text.trim()) return html("p.text.absent", "(empty)");
  return address.markdown
    ? html("div.text.markdown", { dir: "auto" }, markdown(text))
    : html("div.text", { dir: "auto" }, new Text(text));
}

const markdownSwitch = () =>
  button("Markdown", () => changeAddress({ markdown: address.markdown ? "" : "on" }), {
    id: "markdown",
    "aria-pressed": Boolean(address.markdown),
  });

function imageView({ url }) {
  if (url?.startsWith("data:image/")) return html("img", { src: url, alt: "An image of the case" });
  const why = url
    ? `An image that this page does not fetch: ${url}`
    : "An image too large to hold.";
  return html("p.text.absent", why);
}

function partView(part) {
  if (part.type === "image") return imageView(part);
  const called = part.type === "tool_call";
  const title = called ? "Calls" : part.failed ? "Failure" : "Result";
  return html(
    part.failed ? "div.tool.failed" : "div.tool",
    html("p", `${title} `, html("b", part.name), " ", html("small", part.id)),
    verbatim(called ? part.arguments : part.content),
  );
}

function turnView({ role, content, parts = [] }) {
  const [images, others] = [true, false].map((wanted) =>
    parts.filter((part) => (part.type === "image") === wanted).map(partView),
  );
  const text = (content || !parts.length) && prose(content);
  return html("div.turn", html("small.role", role), images, text, others);
}

const textView = (text) => (typeof text === "string" ? prose(text) : text.map(turnView));
const part = (title, ...content) => html("div.part", html("h5", title), content);

// `titleOf` names an output by its place, from 0.
function caseTexts({ input, images = [], context, tools, reference, outputs = [] }, titleOf) {
  const passages = context?.map((text) => html("li", prose(text)));
  return [
    input !== undefined && part("Input", images.map(imageView), textView(input)),
    context && part("Context", html("ol.passages", passages)),
    tools && folded(`Tools on offer (${tools.length})`, tools.map(verbatim)),
    reference !== undefined && part("Reference", textView(reference)),
    html(
      "div.outputs",
      outputs.map((text, place) => part(titleOf(place), textView(text))),
    ),
  ];
}

// What tells a case from others in a list: the instruction, or a conversation's last user turn.
function gistOf({ input = "", outputs = [], id }) {
  const said = (text) =>
    typeof text === "string"
      ? text
      : (text.findLast((turn) => turn.role === "user" && turn.content) ?? text.at(-1))?.content;
  return (said(input) || said(outputs[0] ?? "") || `Case ${id}`).slice(0, 200);
}
