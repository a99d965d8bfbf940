// A saved trace is searched in the page, in the rows that it has.

const replyTo = (what, parameters) => withStrings(replies.get(keyOf(what, parameters)) ?? {}).answer;
const asHtml = (text) => create("div", { textContent: text }).innerHTML;
const withoutGaps = (rows) => rows.flatMap((row) => (row.gap ? withoutGaps(replyTo("rows", row.request)) : [row]));

/** Gives a function that counts a text in a row's code. The name of an op matches only whole. */
function counter(text) {
  const [part, op] = [asHtml(text), `"ir-op">${asHtml(text)}<`];
  if (text.includes(".") && strings.some((each) => each.includes(op))) return (code) => (code ?? "").split(op).length - 1;
  return (code) => (code ?? "").replace(/<[^>]*>/g, "").split(part).length - 1;
}

const computed = {
  search({ text }) {
    const [counts, names, known, count] = [[], [], new Map(), counter(text)];
    for (let step; (step = replyTo("step", { index: counts.length, text: true })); ) {
      const key = JSON.stringify(step.rows);
      if (!known.has(key)) known.set(key, sum(withoutGaps(step.rows).map((row) => count(row[2]))));
      counts.push(known.get(key));
      names.push(step.heading.match(/<b>(.*?)<\/b>/)[1]);
    }
    const [first, last] = [counts.findIndex(Boolean), counts.findLastIndex(Boolean)];
    const places = first < 0 ? [] : [["first in", first], ["last in", last], ["removed by", last + 1]];
    const isListed = ([, index]) => index <= last || replyTo("step", { index, text: true })?.is_mlir;
    const items = places.filter(isListed).map(([how, index]) =>
      `<button class="ir-item" data-target='{"index": ${index}}'><span>${how}</span><span>${names[index]}</span></button>`);
    const html = `<div><b class="ir-mono">${asHtml(text)}</b>${first < 0 ? " is in no step." : ""}</div>${items.join("")}`;
    return { html, first, hits: [...counts.keys()].filter((index) => counts[index] !== (counts[index - 1] ?? 0)) };
  },

  /** With rows as far as the first that has the text. */
  step({ focus, ...which }) {
    const step = replyTo("step", which);
    const count = counter(focus.text);
    const has = (row) => count(row[2]) || count(row[3]);
    const found = withoutGaps(step.rows).filter(has);
    const isSought = found.some((row) => row.length === 4) ? (row) => row.length === 4 && has(row) : has;
    const rows = [...step.rows];
    for (let at = 0; found.length && at < rows.length && (rows[at].gap || !isSought(rows[at])); ) {
      const isSkipped = !rows[at].gap || (rows[at].gap === "fold" && isSought !== has);
      if (isSkipped) at++;
      else rows.splice(at, 1, ...replyTo("rows", rows[at].request));
    }
    const numbers = (side) => found.filter((row) => count(side ? row.at(-1) : row[2])).map((row) => row[side]);
    return { ...step, rows, marks: [numbers(0), numbers(1)] };
  },
};
