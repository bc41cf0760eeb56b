// The rules that narrow the suggestions and the plans.

import { onChange, setFields } from "../address.js";
import { switchFor } from "../controls.js";
import { element, labelled } from "../dom.js";
import { titleOf } from "./fields.js";

/** `groups` has the values of each column that a trip may keep to. */
export function ruleControls(groups) {
  // The space keeps a value that begins with < or = apart from the sign.
  const options = Object.entries(groups).map(([name, values]) => element("optgroup", { label: titleOf({ name }) },
    values.map((value) => element("option", { value: `${name}= ${value}` }, value))));
  const select = element("select", { id: "keep", onchange: () => setFields({ keep: select.value }, select) },
    element("option", { value: "" }, "Anywhere"), options);
  const field = labelled("Keep to", select);
  onChange(({ keep }) => {
    // A link may hold a condition that is not on offer. It must show, to be taken off.
    if (![...select.options].some(({ value }) => value === keep)) select.append(element("option", { value: keep }, keep));
    select.value = keep;
    field.hidden = select.options.length === 1;
  });
  return [field, switchFor("unvisited", "Hide visited places")];
}
