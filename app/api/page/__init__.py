"""The page at /, and its two assets."""

from pathlib import Path

from fastapi import APIRouter, Response

router = APIRouter(include_in_schema=False)

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def _serve(path: str, name: str, media_type: str) -> None:
    content = Path(__file__).with_name(name).read_bytes()

    @router.get(path)
    async def asset() -> Response:
        return Response(content, media_type=media_type, headers={"Content-Security-Policy": _POLICY})


for _path, _file in _FILES.items():
    _serve(_path, *_file)
