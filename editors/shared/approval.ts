import { button, fill, h } from "./dom";
import { own } from "./protocol";
import { messageOf } from "./rpc";
import type { Question } from "./transcript";

/** The buttons of a permission request, and the form in which the call's arguments can be changed. */
export function approval(question: Question, rawInput: unknown): HTMLElement {
  const { options, _meta } = question.request;
  const element = h("div", { className: "approval", role: "group", ariaLabel: "Approval" });
  const once = options.find(({ kind }) => kind === "allow_once");
  const choice = (option: (typeof options)[number], className: string) =>
    button(
      option.name,
      () => {
        question.answer(option.optionId);
      },
      className,
    );

  function edit(optionId: string): void {
    const fields = Object.entries(rawInput ?? {}).map(([name, value]) => field(name, value));
    const fault = h("p", { className: "fault", role: "alert" });
    const submit = () => {
      try {
        question.answer(optionId, Object.fromEntries(fields.map(({ name, read }) => [name, read()])));
      } catch (error) {
        fault.textContent = messageOf(error);
      }
    };
    const buttons = h("div", "buttons", button("Allow as edited", submit, "button primary"), button("Back", choose));
    fill(element, ...fields.map(({ label }) => label), fault, buttons);
    fields.at(-1)?.label.control?.focus();
  }

  function choose(): void {
    const single = options.filter(({ kind }) => kind.endsWith("_once"));
    const editable = once && _meta?.[own]?.editable;
    fill(
      element,
      h(
        "div",
        "buttons",
        single.map((option) => choice(option, option === once ? "button primary" : "button")),
        editable && button("Edit", edit.bind(undefined, once.optionId)),
      ),
      options.filter((option) => !single.includes(option)).map((option) => choice(option, "link")),
    );
  }

  choose();
  return element;
}

/** Text is edited as it is, anything else as JSON. */
function field(name: string, value: unknown) {
  const text = typeof value === "string" ? value : JSON.stringify(value, undefined, 2);
  const input = h("textarea", { value: text, rows: Math.min(text.split("\n").length, 12), spellcheck: false });
  const shown = input.value; // with its line endings changed
  const read = (): unknown => {
    if (input.value === shown) return value;
    try {
      return typeof value === "string" ? input.value : JSON.parse(input.value);
    } catch {
      throw new Error(`${name} must be JSON, such as ${text.slice(0, 40)}`);
    }
  };
  return { name, read, label: h("label", "field", h("span", "", name), input) };
}
