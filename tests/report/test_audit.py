"""One audit, from the command line to the page in a browser."""

import json
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from support import in_new_process

import fortinids

HOSTILE = "<script>document.title='x'</script> [bold]=$a_b%"


@pytest.fixture(scope="module")
def folder(traffic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    commonest = traffic.filter(pl.col("Label") != "BENIGN")["Label"].mode()[0]
    traffic.with_columns(pl.col("Label").replace(commonest, HOSTILE)).write_csv(folder / "f.csv")
    return folder


def audit(folder, *options):
    return in_new_process("audit", "f.csv", "-o", "out", "--seeds", 1, *options, cwd=folder)


@pytest.fixture(scope="module")
def summary(folder):
    ran = audit(folder, "--json", "--require", "recall>=0.5")
    assert ran.status == 0, ran.err
    assert ran.json == json.loads((folder / "out" / "summary.json").read_text())
    return ran.json


@pytest.fixture(scope="module")
def page(folder, summary):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.trouble = []
        page.on("console", lambda message: page.trouble.append(message.text))
        page.on("request", lambda r: r.url[:5] in ("file:", "data:") or page.trouble.append(r.url))
        page.goto((folder / "out" / "report.html").as_uri())
        yield page


def test_the_recommended_model_is_the_one_described(folder, summary):
    model, described = fortinids.load(folder / "out" / "model.fnids"), summary["recommended"]
    assert model.training["detector"] == described["detector"]
    assert described["defence"] != "none"
    found = fortinids.evaluate(model, fortinids.simulate(3000, seed=9))
    assert found.accuracy == pytest.approx(described["accuracy"], abs=0.03)


def test_a_failed_requirement_gives_status_1(folder, summary):
    ran = audit(folder, "--require", "robust_recall>1", "--require", "fpr<=50%")
    assert ran.status == 1
    assert "NOT MET: robust_recall>1" in ran.out
    assert "Met: fpr<=0.5" in ran.out
    assert HOSTILE in " ".join(ran.out.split())


def test_the_page_opens_with_the_incidents_and_fetches_nothing(page, summary):
    assert page.locator("h2").first.inner_text() == summary["verdict"]["observed"]["headline"]
    assert page.locator("#observed").bounding_box()["y"] < 400
    assert page.locator(".finding").count() == len(summary["verdict"]["findings"]) > 3
    assert page.trouble == []


def test_what_was_staged_stands_apart_from_what_was_found(page, summary):
    for staged in (".finding", ".campaign"):
        assert page.locator(f".what-if {staged}").count() == page.locator(staged).count() > 0
    assert page.locator(".what-if .incident").count() == 0
    assert page.locator(".campaign .badge").all_inner_texts() == ["Simulated"] * 9
    for finding in summary["verdict"]["findings"]:
        assert finding["hypothetical"]
        assert finding["threat"].startswith("If ")


def test_no_defence_is_credited_to_a_model_that_lacks_it(page, summary):
    findings = summary["verdict"]["findings"]
    helped = [found for found in findings if found["status"] in ("fixed", "eased")]
    # The model is a hardened classifier, and it had no verified flows against a poison.
    assert {(f["kind"] == "evasion", f["defence_shipped"]) for f in helped} == {
        (True, True),
        (False, False),
    }
    lacking = sum(not found["defence_shipped"] for found in helped)
    assert page.locator(".badge", has_text="lacks the defence").count() == lacking
    assert f"lacks the defence for {lacking} of the attacks" in summary["verdict"]["headline"]


def test_the_list_of_incidents_unfolds(page, summary):
    assert page.locator(".incident:visible").count() == 5
    page.locator(".more").click()
    assert page.locator(".incident:visible").count() == len(summary["incidents"]["listed"]) > 5


def test_labels_stay_text(page):
    assert page.locator("script").count() == 0
    assert HOSTILE in page.locator("#verdict").inner_text()


def test_details_open_and_plots_draw(page):
    for summary in page.locator("details:not([open]) > summary").element_handles():
        summary.click()
    text = page.locator("main").inner_text()
    for heading in ("Joint error", "Disagreement", "Poison caught", "Shift", "Times no defence"):
        assert heading in text
    assert "nan" not in text.lower().split()
    assert page.evaluate(
        "document.images.length && [...document.images].every(i => i.naturalWidth)"
    )


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_tables_agree_with_the_results(folder, summary):
    table = pl.read_csv(next((folder / "out" / "tables").glob("1-*all-measures.csv")))
    first = pl.read_parquet(folder / "out" / "results.parquet").row(0, named=True)
    same = {key: first[key] for key in ("experiment", "detector", "poison", "defence", "evasion")}
    expected = pl.read_parquet(folder / "out" / "results.parquet").filter(**same)["f1"].mean()
    assert table["F1"][0] == pytest.approx(expected, abs=1e-6)
