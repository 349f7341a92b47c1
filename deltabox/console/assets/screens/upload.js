// Uploading files. Whatever they would replace is named first.

import { CallError, upload } from "../base/api.js";
import { count, join } from "../base/format.js";
import { toast } from "../parts/controls.js";
import { ask, named, option } from "../parts/dialog.js";

const ARCHIVE = /\.(zip|tar|tgz|tar\.(gz|bz2|xz))$/i;

export async function sendFiles(where, directory, files, refresh) {
  const done = { written: 0, leftOut: [] };
  let waiting = files.map((file) => ({ file }));
  let sending;
  const stop = () => sending.abort();

  /** Send all that is waiting. What has files `in_the_way` waits on. */
  async function send(unpack) {
    sending = new AbortController();
    try {
      for (const each of [...waiting]) {
        const { file, expect } = each;
        const how = unpack && ARCHIVE.test(file.name) ? "unpack" : "new";
        const path = how === "unpack" ? directory || "." : join(directory, file.name);
        const answer = await upload({ ...where, path, how, expect }, file, sending.signal);
        Object.assign(each, answer);
        if (answer.in_the_way) continue;
        waiting = waiting.filter((other) => other !== each);
        done.written += answer.written;
        done.leftOut.push(...answer.left_out);
      }
    } catch (error) {
      if (!sending.signal.aborted) throw error;
      const hint = "The one under way is written only if all of it had arrived.";
      throw new CallError({ message: `stopped after ${count(done.written, "file")}`, hint });
    } finally {
      await refresh();
    }
  }

  let unpack = false;
  const title = `Upload ${count(files.length, "file")}`;
  const text = `Into ${directory ? `${directory}/` : "the top of the project"}, in this session.`;
  const fields = [
    files.some(({ name }) => ARCHIVE.test(name)) && option("Unpack archives", "unpack"),
  ];
  let goesOn = await ask({ title, text, fields, verb: "Upload", stop }, (given) =>
    send((unpack = Boolean(given.unpack))),
  );
  while (goesOn && waiting.length) {
    const names = waiting.flatMap((each) => each.in_the_way);
    const title = `Replace ${count(names.length, "file")}?`;
    const fields = [named("The session's versions of these will be lost", names, "warning")];
    goesOn = await ask({ title, fields, verb: "Replace", dangerous: true, stop }, () =>
      send(unpack),
    );
  }
  const detail = done.leftOut.length && `Left out: ${done.leftOut.join(", ")}`;
  if (done.written || detail) toast(`Uploaded ${count(done.written, "file")}`, { detail });
}
