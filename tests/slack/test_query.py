import pytest

from bot.model import UserError
from bot.names import Names
from bot.slack import query
from bot.slack.query import Topic


def parse(typed):
    return query.parse(typed, Names())


FORMS = {
    "-A": ["", "  ", "–A", "—all-namespaces", "`-a`"],
    "shop": [
        " SHOP ",
        "`shop`",
        "“shop”",
        "*shop*",
        "<#C1|shop>",
        "#shop",
        "shop?",
        "shop shop",
        "shop.",
        "sh\u200bop",
    ],
    "-n shop": ["–n\u00a0shop", "--namespace=shop", "-nshop", "-n shop -o wide"],
    "shop ml": ["shop,ml", "shop, ml"],
    "0/3 nodes are available: 3 Insufficient cpu": [
        "```0/3 nodes are available: 3 Insufficient cpu.```",
        "Warning  FailedScheduling  2m  0/3 nodes are available: 3 Insufficient cpu.",
    ],
    "shop/web": ["Shop / Web", "```shop/web```"],
    "shop/api.io": ["shop/<http://api.io|api.io>", "<http://shop/api.io>"],
    "my-shop --cluster eu": ["my–shop —cluster EU", "--cluster=eu my-shop", "my-shop -c eu"],
    "-A --cluster arn:aws:eks:eu:1:cluster/prod": ["-c=arn:aws:eks:eu:1:cluster/prod"],
    "--capacity gpu": ["Capacity GPU", "gpu —capacity", "gpu capacity"],
    "--without node-7": ["drain node-7", "Can I drain `node-7`, please?", "—without=node-7"],
    "--without zone=eu-West,pool=a n1": ["drain zone = eu-West, pool=a n1"],
    "0/3 nodes are available: 3 Insufficient memory -n shop": [
        "-n shop 0/3 nodes are available: 3 Insufficient memory.",
        "kubectl describe pod web -n shop\n  sh -c run\nWarning FailedScheduling 2m  "
        "0/3 nodes are available: 3 Insufficient memory.",
    ],
    "shop/web -n help": ["-n help shop/web"],
    "acked shop": ["ACKED shop", "shop --acked", "snoozed shop"],
    "-n help -n acked": ["-n Help --namespace acked"],
}


@pytest.mark.parametrize("clean", FORMS)
def test_what_people_type_means_the_same_as_the_clean_form(clean):
    assert str(parse(clean)) == str(query.parse(clean)) == clean
    assert {typed: parse(typed) for typed in FORMS[clean]} == dict.fromkeys(
        FORMS[clean], parse(clean)
    )


@pytest.mark.parametrize("typed", ["help", "HELP", "-h", "—help", "?", "shop --help"])
def test_asking_for_help(typed):
    assert parse(typed).topic is Topic.HELP


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("-n", "needs a name"),
        ("--cluster -A", "needs a name"),
        ("-x", "option"),
        ("capacity -n shop", "leave out -n"),
        ("drain node-7 -n shop", "leave out -n"),
        ("a" * 2000, "long"),
    ],
    ids=lambda text: text[:12],
)
def test_what_cannot_be_understood_is_refused(typed, complaint):
    with pytest.raises(UserError, match=complaint):
        parse(typed)
