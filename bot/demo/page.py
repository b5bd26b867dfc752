"""The browser page's routes: its files, what it shows, and what its user does."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.demo.blocks import controls
from bot.demo.delivery import LOOPBACK, Delivery
from bot.demo.errors import SlackError
from bot.demo.workspace import BOT_USER, TEAM, YOU, Workspace

STATIC = Path(__file__).with_name("static")
FILES = {
    "": ("index.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    **{name: (name, "text/javascript") for name in ("page.js", "blocks.js", "chart.js", "text.js")},
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


class Page:
    def __init__(self, workspace: Workspace, delivery: Delivery) -> None:
        self._workspace = workspace
        self._delivery = delivery

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.get(f"/{path}", _guarded(_file)) for path in FILES),
            web.get("/page/state", _guarded(self._state)),
            web.post("/page/command", _guarded(self._command)),
            web.post("/page/click", _guarded(self._click)),
            web.post("/page/say", _guarded(self._say)),
            web.post("/page/shortcut", _guarded(self._shortcut)),
            web.post("/page/submit", _guarded(self._submit)),
            web.post("/page/close", _guarded(self._close_modal)),
        ]

    async def _state(self, request: web.Request) -> web.Response:
        workspace = self._workspace
        modal = workspace.modals.get(YOU)
        messages = [msg for msg in workspace.all_messages() if msg.visible_to in (None, YOU)]
        return web.json_response(
            {
                "you": YOU,
                "bot": BOT_USER,
                "hint": workspace.hint,
                "channels": [asdict(channel) for channel in workspace.channels],
                "messages": [vars(message) for message in messages],
                "modal": modal.view if modal else None,
                "errors": modal.errors if modal else {},
            }
        )

    async def _command(self, request: web.Request) -> web.Response:
        typed = await request.json()
        channel = self._workspace.channel(typed["channel"])
        await self._delivery.command(str(typed["line"]), channel, YOU, TEAM)
        return web.Response()

    async def _say(self, request: web.Request) -> web.Response:
        typed = await request.json()
        channel = self._workspace.channel(typed["channel"])
        message = self._workspace.say(channel, YOU, str(typed["line"]), typed.get("thread"), [])
        await self._delivery.announce(message, TEAM)
        return web.Response()

    async def _shortcut(self, request: web.Request) -> web.Response:
        message = self._workspace.messages[(await request.json())["ts"]]
        await self._delivery.shortcut(message, YOU, TEAM)
        return web.Response()

    async def _click(self, request: web.Request) -> web.Response:
        clicked = await request.json()
        workspace = self._workspace
        source = workspace.messages[clicked["ts"]] if "ts" in clicked else workspace.modals[YOU]
        for earlier in workspace.earlier.get(clicked.get("ts"), ()):
            source = earlier if earlier.edits == clicked.get("edits") else source
        wanted = (clicked["block_id"], clicked["action_id"], clicked.get("option"))
        for control in controls(source.blocks):
            option = control.option["value"] if control.option else None
            if (control.block_id, control.element["action_id"], option) == wanted:
                await self._delivery.click(source, control, YOU, TEAM)
                return web.Response()
        raise web.HTTPConflict(text="That message has changed. Try again.")

    async def _submit(self, request: web.Request) -> web.Response:
        await self._delivery.submit(self._workspace.modals[YOU], dict(await request.json()))
        return web.Response()

    async def _close_modal(self, request: web.Request) -> web.Response:
        self._workspace.modals.pop(YOU, None)
        return web.Response()


async def _file(request: web.Request) -> web.Response:
    name, content_type = FILES[request.path.removeprefix("/")]
    return web.Response(text=(STATIC / name).read_text("utf-8"), content_type=content_type)


def _guarded(handler: Callable[[web.Request], Awaitable[web.Response]]) -> Handler:
    """Keep other sites out: they can post to loopback, or point a name of their own at it."""

    async def guarded(request: web.Request) -> web.Response:
        origin = request.headers.get("Origin", None if request.method == "POST" else "")
        if request.url.host not in LOOPBACK or origin not in ("", f"http://{request.host}"):
            raise web.HTTPForbidden(text="Only the stand-in's own page may ask this.")
        try:
            response = await handler(request)
        except ConnectionError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from error
        except (KeyError, TypeError, ValueError, SlackError) as error:
            raise web.HTTPBadRequest(text="There is no such channel or message.") from error
        response.headers.update(HEADERS)
        return response

    return guarded
