// How the browser of cases writes numbers, and names what judged a case and its group.

const count = (value) => value.toLocaleString("en");
const rounded = (value) => String(Number(value.toFixed(3)));
const plain = (value) => (Array.isArray(value) ? value.join(", ") : value);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

const groupOf = (item) => Object.values(item.group).join(", ");

const fieldName = (item, field) => (field === "setup" ? `setup ${item.setup}` : item[field]);
const nameBy = (fields, item) => dotted(...distinct(fields.map((field) => fieldName(item, field))));
