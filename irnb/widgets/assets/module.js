const MARKUP = `
  <div class="ir-bar"><b>Module</b><span class="ir-faint ir-summary"></span></div>
  <div class="ir-rows ir-scroll"></div>`;

const widget = view("ir-module", MARKUP, async (context) => {
  const { summary, rows } = await context.ask("module");
  context.find(".ir-summary").textContent = summary;
  new Rows(context.find(".ir-rows"), context).show(rows);
});
