from datetime import UTC, datetime, timedelta
from functools import partial
from queue import Queue

from playwright.sync_api import expect

from bot.app import demo
from tests.support import bot, browser
from tests.support.bot import Clock, ScriptedCluster, in_background, running_bot, stuck

page, slack = browser.page, bot.slack
expect.set_options(timeout=30_000)


def test_the_demo_shows_a_digest_an_answer_details_a_snooze_and_a_resolution(page):
    announced = Queue()
    with in_background(partial(demo.run, 0, announced.put, add_node_after=timedelta(0))):
        page.goto(announced.get(timeout=30).split()[1])
        digest = page.locator("article:not(.private)")
        expect(digest).to_contain_text("3 of 5 serving · 14 min · 🔁 3rd time in 7 days")

        digest.get_by_role("button", name="Details").first.click()
        expect(page.get_by_role("dialog")).to_contain_text("kubectl -n orders patch")
        page.get_by_role("button", name="Close").first.click()
        digest.get_by_role("button", name="Snooze").first.click()
        page.get_by_role("button", name="1 day").first.click()
        expect(digest).to_contain_text("Snoozed by @you")

        row = digest.locator(".actions").nth(1)
        row.get_by_role("button", name="Acknowledge").press("Enter")
        expect(row.get_by_role("button", name="Undo")).to_be_visible()
        expect(row.get_by_role("button", name="Details")).to_be_focused()

        page.get_by_label("Command").fill("/pending shop")
        page.keyboard.press("Enter")
        expect(page.locator("article.private")).to_contain_text("dedicated=ml")
        expect(digest).to_contain_text("checkout · Deployment · Resolved: now running")

        def send(line):
            page.get_by_label("Command").fill(line)
            page.keyboard.press("Enter")

        expect(digest).to_contain_text("Cause: ")
        expect(digest).to_contain_text("2 long-standing workloads")
        row.get_by_role("button", name="Note…").click()
        page.get_by_role("textbox", name="Note").fill("Fix is in review")
        page.get_by_label("Snooze until").fill("2001-01-01T09:00")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("dialog")).to_contain_text("Choose a time within")
        page.get_by_label("Snooze until").fill(f"{datetime.now(UTC) + timedelta(3):%Y-%m-%dT09:00}")
        page.get_by_role("button", name="Save").click()
        expect(digest).to_contain_text("📝 Fix is in review")
        send("/pending history 12h")
        expect(page.locator("article.private").last).to_contain_text("Fix is in review")

        send("/pending capacity")
        expect(
            page.locator("article", has_text="Capacity of").locator("pre").first
        ).to_contain_text("█")
        send("/pending report")
        expect(page.get_by_role("img", name="This period, resources")).to_be_visible()

        page.set_viewport_size({"width": 375, "height": 700})
        page.get_by_role("link", name="general").click()
        page.get_by_role("button", name="Explain pending pods").click()
        expect(page.locator("article.private")).to_contain_text("I read that as shop/thumbnails")
        page.get_by_role("button", name="Reply in thread").click()
        send("@pending-bot search")
        expect(page.locator("article.reply").last).to_contain_text("Critical · search")


def test_focus_stays_with_its_entry_when_the_digest_is_edited_behind_a_modal_or_a_menu(
    slack, page, tmp_path
):
    def edit_the_digest(minutes):
        clock.advance(minutes=1)
        expect(page.get_by_role("log")).to_contain_text(f"{minutes} min")

    clock, cluster = Clock(), ScriptedCluster(*stuck("api"), *stuck("web"))
    with running_bot(slack, cluster, tmp_path / "db", clock, channel="alerts"):
        page.goto(slack.url)
        row = page.locator(".actions").nth(1)
        row.get_by_role("button", name="Details").press("Enter")
        expect(page.get_by_role("dialog")).to_be_visible()
        edit_the_digest(11)
        page.keyboard.press("Escape")
        expect(row.get_by_role("button", name="Details")).to_be_focused()

        row.get_by_role("button", name="Snooze").press("Enter")
        page.keyboard.press("Tab")
        edit_the_digest(12)
        expect(row.get_by_role("button", name="1 hour")).to_be_focused()
        page.keyboard.press("Escape")
        expect(row.get_by_role("button", name="Snooze")).to_be_focused()
