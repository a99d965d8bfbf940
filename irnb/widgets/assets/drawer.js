/** The panel under the diff, which tells about what was clicked, searched for or taken out. */
class Drawer {
  /** `follow` is given the target of a button in it: a step's `index`, a `focus`, or both. */
  constructor(context, follow) {
    Object.assign(this, { context, element: context.find(".ir-drawer"), content: context.find(".ir-drawer > div") });
    context.find(".ir-drawer .ir-close").onclick = () => this.close();
    this.content.onclick = ({ target }) => {
      const button = target.closest("[data-target]");
      if (button) follow(JSON.parse(button.dataset.target));
    };
  }

  /** Resolves to the answer, unless there is none or another request came since. */
  async open(what, parameters) {
    const turn = (this.turn = Symbol());
    const answer = await this.context.ask(what, parameters).catch((error) => ({ error }));
    if (turn !== this.turn) return null;
    if (answer.error) this.content.replaceChildren(errorElement(answer.error));
    else this.content.innerHTML = answer.html;
    this.element.dataset.about = what;
    this.element.hidden = false;
    this.content.scrollTop = 0;
    return answer.error ? null : answer;
  }

  /** Closes it if it is about one of `kinds`, or whatever it is about. */
  close(...kinds) {
    if (kinds.length && !kinds.includes(this.element.dataset.about)) return;
    if (this.element.matches(":focus-within")) this.context.root.focus({ preventScroll: true });
    this.element.hidden = true;
    this.turn = null;
  }
}
