const MARKUP = `
  <div class="ir-bar"><b>Module</b><span class="ir-faint ir-summary"></span></div>
  <div class="ir-rows ir-scroll"></div>`;

export default view("ir-module", MARKUP, async ({ find, ask, signal }) => {
  const fetch = (stretch) => ask("rows", stretch);
  find(".ir-summary").textContent = await ask("summary");
  new Rows(find(".ir-rows"), signal).show(await fetch(), fetch);
});
