// Bytes that are not text: previews and downloads.

import { fill, h } from "../base/dom.js";
import { size } from "../base/format.js";

/** `type` is a raster format that the server recognised, never one that a name suggests. */
export function picture(blob, type, label) {
  const src = URL.createObjectURL(new Blob([blob], { type }));
  const caption = h("figcaption");
  const settle = (fact) => {
    URL.revokeObjectURL(src);
    fill(caption, label && h("strong", `${label} · `), `${fact} · ${size(blob.size)}`);
  };
  const image = h("img", {
    src,
    alt: label ?? "Preview",
    onload: () => settle(`${image.naturalWidth} × ${image.naturalHeight}`),
    onerror: () => settle("cannot be decoded"),
  });
  return h("figure", image, caption);
}

export function download(blob, name) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
