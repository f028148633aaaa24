// Run against a live server: DETSERVE_URL=http://127.0.0.1:8000 npm run example
import assert from "node:assert/strict";

import { cancelJob, deleteMatrix, estimateCurve, estimateDeterminant, getJob, uploadMatrix } from "./src";
import { createClient } from "./src/client";

const client = createClient({ baseUrl: process.env.DETSERVE_URL, auth: process.env.DETSERVE_API_KEY });
const strict = { client, throwOnError: true } as const;

const small = await estimateDeterminant({ ...strict, body: { matrix: [[2, 1], [1, 3]] } });
assert.ok(Math.abs(small.data.result!.determinant! - 5) < 1e-12);

const { data: file } = await uploadMatrix({ ...strict, body: new Blob(["0,1\n1,0\n"]), query: { header: false } });
const curve = await estimateCurve({ ...strict, body: { matrix: { kind: "stored", id: file.id }, rho: [0.5] } });
assert.ok(Math.abs(curve.data.result!.log_abs_det[0]! - Math.log(0.75)) < 1e-9);
await deleteMatrix({ ...strict, path: { id: file.id } });

const { data: started } = await estimateDeterminant({
  ...strict,
  headers: { Prefer: "respond-async" },
  body: {
    matrix: { kind: "affine", matrix: { kind: "gallery", name: "wishart", n: 100 }, shift: 1 },
    method: { name: "slq", probes: "gaussian" },
    atol: 1e-9,
  },
});
await cancelJob({ ...strict, path: { id: started.id } });
assert.equal((await getJob({ ...strict, path: { id: started.id } })).data.status, "cancelled");

const { error } = await estimateDeterminant({ client, body: { matrix: [[1, 2]] } });
assert.equal(error?.code, "not_square");
console.log("The TypeScript client works.");
