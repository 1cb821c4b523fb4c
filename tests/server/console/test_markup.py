import pytest

from memhold.server.console import markup


async def html_of(text):
    (html,) = await markup.rendered([text])
    return html


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "<a onclick=alert(1)>x</a>",
        "[x](javascript:alert(1))",
        "[x](JaVaScRiPt&#58;alert(1))",
        "<javascript:alert(1)>",
        "![x](javascript:alert(1))",
    ],
)
async def test_markup_and_script_links_stay_text(text):
    inner = (await html_of(text)).strip().removeprefix("<p>").removesuffix("</p>")
    assert "alert(1)" in inner
    assert "<" not in inner


async def test_a_link_defined_in_a_later_section_works():
    first, _ = await markup.rendered(["See [the plan].", "[the plan]: https://example.org/plan"])
    assert 'href="https://example.org/plan"' in first


async def test_front_matter_is_shown_as_it_is():
    assert (await html_of("---\ntags: [a]\n---\nText.")).startswith(
        "<pre>---\ntags: [a]\n---</pre>"
    )


@pytest.mark.parametrize(
    "text",
    ["<b> " * markup.MAX_CHARS, "[a] " * 2000 + "\n\n[a]: https://example.org/" + "x" * 2000],
    ids=["long", "one long link used often"],
)
async def test_text_that_would_cost_too_much_is_shown_whole_as_written(text):
    html = await html_of(text)
    assert html.startswith('<pre class="verbatim">')
    assert text in html.unescape()
    assert "<b>" not in html


async def test_rendering_gives_up_when_its_time_is_spent(monkeypatch):
    monkeypatch.setattr(markup, "MAX_CPU_SECONDS", -1)
    assert await html_of("*a*") == '<pre class="verbatim">*a*</pre>'


def test_matches_are_marked_and_the_rest_is_escaped():
    assert markup.highlighted("<i>Ships</i>", ["ship"]) == "&lt;i&gt;<mark>Ships</mark>&lt;/i&gt;"
