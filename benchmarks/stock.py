"""The route that anyone would write first."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Body(BaseModel):
    matrix: list[list[float]]


class Answer(BaseModel):
    sign: float
    log_abs_det: float


@app.post("/v1/determinants")
def determinant(body: Body) -> Answer:
    sign, log_abs_det = np.linalg.slogdet(body.matrix)
    return Answer(sign=sign, log_abs_det=log_abs_det)
