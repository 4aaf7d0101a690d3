import { Card } from "./card";
import { button, fill, h, icon } from "./dom";
import { baseName } from "./format";
import type { Host } from "./host";
import { Prose } from "./prose";
import type { Block } from "./protocol";
import type { Item } from "./transcript";

export interface ItemView {
  element: HTMLElement;
  draw?(): void;
}

export function viewOf(item: Item, host: Host): ItemView {
  switch (item.kind) {
    case "tool":
      return new Card(item, host);
    case "user": {
      const text = item.blocks.flatMap((block) => block.text ?? []).join("\n");
      const chips = item.blocks.filter((block) => block.text === undefined).map(chipOf);
      return { element: h("div", "user", text, chips.length > 0 && h("div", "chips", chips)) };
    }
    case "agent":
    case "thought": {
      const prose = new Prose(host);
      const element =
        item.kind === "agent"
          ? h("div", "agent", prose.element)
          : h("details", "thought", h("summary", "", icon("think"), "Thinking"), prose.element);
      const draw = () => {
        prose.draw(item.text);
      };
      return { element, draw };
    }
    case "plan": {
      const element = h("ol", { className: "plan", ariaLabel: "Plan" });
      const draw = () => {
        const steps = item.entries.map(({ content, status }) => {
          const step = h("li", "", h("span", "status", status === "completed" && icon("check")), content);
          step.dataset.status = status;
          return step;
        });
        fill(element, steps);
      };
      return { element, draw };
    }
    case "notice": {
      const text = item.text.charAt(0).toUpperCase() + item.text.slice(1);
      const element = h("div", "notice", h("span", "", text), item.retry && button("Try again", item.retry, "link"));
      element.dataset.severity = item.severity;
      return { element };
    }
  }
}

function chipOf(block: Block): HTMLElement {
  // Only pictures that the prompt itself holds are shown, and no SVG.
  if (block.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(block.mimeType ?? "")) {
    return h("img", { src: `data:${block.mimeType ?? ""};base64,${block.data ?? ""}`, alt: "An attached image" });
  }
  const uri = block.resource?.uri ?? block.uri ?? block.type;
  let label =
    block.name ??
    baseName(uri)
      .replace("#L", ":")
      .replace(/^untitled:.*/, "context");
  try {
    label = decodeURIComponent(label);
  } catch {
    // It was not encoded.
  }
  return h("span", { className: "chip", title: uri }, icon("read"), h("span", "", label));
}
