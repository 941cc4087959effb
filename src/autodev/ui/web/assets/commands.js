// The commands that the reader may want next, each with a button that copies it. The page itself runs none.

const COPIED_MILLISECONDS = 1500;

function nextStepsView(steps) {
  return h("ul.next", {"aria-label": "Next commands"}, steps.map(nextStepView));
}

// A placeholder such as MESSAGE is shown but not copied, so that the reader types its value after pasting.
function nextStepView({label, command, placeholder}) {
  const code = h("code", command);
  const button = h("button", {type: "button", "aria-label": `Copy: ${label}`, "aria-live": "polite", onclick: copy}, "Copy");

  async function copy() {
    try {
      await navigator.clipboard.writeText(placeholder ? `${command} ` : command);
      button.textContent = "Copied";
    } catch {
      // The browser gives no access to the clipboard, so the reader has to copy the selection.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => fill(button, "Copy"), COPIED_MILLISECONDS);
  }

  return h("li", h("span.purpose", label), h("span.shell", code, placeholder && [" ", h("var", placeholder)]), button);
}
