"""The report, in headless Chromium and Firefox."""

import json
import re
import shutil
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect, sync_playwright

from resettle.planfile.report import render_report
from resettle.planfile.verify import verify_plan
from resettle.policy.load import from_document
from resettle.query.session import open_session
from resettle.report.data import report_data
from resettle.report.page import render_page
from resettle.snapshot.folder import write_snapshot
from resettle.store.location import open_store
from resettle.store.write import add_snapshot
from tests.builders import ZONE, manifests, policy_document, snapshot_of
from tests.groups import in_pool, node_pool, placeholders
from tests.query.fleet import ARN, BY_ZONE, day, run, tangled
from tests.support.programs import unavailable

PHONE = {"width": 390, "height": 800}
TAINTS, SPREAD = "RemovePodsViolatingNodeTaints", "RemovePodsViolatingTopologySpreadConstraint"
POOL = "karpenter.sh/nodepool"
NODES = {
    "a1": {"labels": {POOL: "apps"}},
    "a10": {"labels": {POOL: "apps"}},
    "b1": {"labels": {POOL: "data"}},
    "c1": {"labels": {POOL: "apps", "karpenter.sh/capacity-type": "spot"}},
}
WORKLOADS = {
    "web": {"kind": "Deployment", "pods": {"a1": 3}, "spread": BY_ZONE, "cpu": 1},
    "cart": {"kind": "Deployment", "pods": {"a1": 2}},
    "mail": {"pods": {"a10": 1}},
    "db": {"kind": "StatefulSet", "pods": {"b1": 2}, "zonalDisk": True, "namespace": "bank"},
    "api": {"pods": {"a10": 1, "b1": 1, "c1": 1}, "namespace": "bank"},
    "train": {"pending": 2, "require": {"gpu": ["big"]}, "namespace": "lab"},
}


FIREFOX_PREFERENCES = {
    "browser.sessionhistory.max_total_viewers": 0,  # BiDi loses track of a page kept for Back
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
}
# Neither may look up a name. Playwright drives an ordinary Firefox through WebDriver BiDi.
BROWSERS = {
    "chromium": (
        ("chromium", "chromium-browser", "google-chrome"),
        {"args": ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]},
    ),
    "firefox": (
        ("firefox-esr", "firefox"),
        {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_PREFERENCES},
    ),
}


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    programs, options = BROWSERS[request.param]
    found = next(filter(None, map(shutil.which, programs)), None)
    if not found:
        unavailable(f"{request.param} is not on PATH")
    with sync_playwright() as playwright:
        started = playwright[request.param].launch(executable_path=found, **options)
        yield started
        started.close()


def written(file, source, *options):
    run("report", source, *options, "--out", file)
    return file


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a snapshot, its plan, and the page of both."""
    folder = tmp_path_factory.mktemp("report")
    write_snapshot(snapshot_of(manifests(NODES, WORKLOADS)), folder / "snapshot")
    run("plan", folder / "snapshot", "--policy", "recommended", "--out", folder / "plan")
    written(folder / "page.html", folder / "snapshot", "--plan", folder / "plan")
    return folder


@pytest.fixture(scope="module")
def fleet_page(fleet_store, tmp_path_factory):
    return written(tmp_path_factory.mktemp("fleet") / "page.html", fleet_store)


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(offline=True, viewport={"width": 1280, "height": 720})


@pytest.fixture
def show(context, tmp_path):
    """Opens a page, or a source's report. It must ask for nothing else, and log no error."""
    page, trouble = context.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda ask: ask.is_navigation_request() or trouble.append(ask.url))

    def open_page(source, *options, at=""):
        file = source if source.is_file() else written(tmp_path / "page.html", source, *options)
        page.goto("about:blank")
        page.goto(file.as_uri() + at)
        return page

    yield open_page
    page.close()
    assert trouble == []


def go_back(page):
    """Through BiDi, `page.go_back()` waits for a load that Back within one page does not cause."""
    address = page.evaluate("location.href")
    page.evaluate("setTimeout(() => history.back())")
    page.wait_for_function("left => location.href !== left", arg=address)


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def table(page, name):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    return page.locator(f"#{name} tbody tr").evaluate_all(script)


def names(page, name):
    return [row[0].split()[0] for row in table(page, name)]


def tiles(page):
    return [int(text) for text in page.locator("#tiles dd").all_inner_texts()]


def facts(page):
    """The figures and sentences that are no row of a filtered table."""
    chosen = "dd, #zones, #namespaces, #risks, #gains, figure, section > p:not(.quiet)"
    return page.locator(chosen).all_text_contents()


def test_the_first_screen_has_the_single_points_of_failure_the_policy_and_the_scope(show, folder):
    page = show(folder / "page.html")
    expect(page.locator("#scope")).to_contain_text("Policy: recommended. Namespaces: all.")
    expect(page.locator("#single-points")).to_contain_text(
        "3 workloads have every replica on one node. The node a1 holds 2 of them."
    )
    expect(page.locator("#gathered")).to_be_in_viewport(ratio=1)
    assert [(row[0], row[2], row[4]) for row in table(page, "gathered")] == [
        ("shop/web", "node a1", "on 3 nodes in 3 zones"),
        ("shop/cart", "node a1", "on 2 nodes in 2 zones"),
        ("bank/db StatefulSet", "node b1", "no pod moves"),
    ]


@pytest.mark.parametrize(
    ("text", "dark", "moved"),
    [
        ("a1", ["shop/web", "shop/cart"], 3),  # and not what is on a10
        ("db-0", ["bank/db"], 0),
        ("BANK/db", ["bank/db"], 0),
        ("shop/Deployment/web", ["shop/web"], 2),
        ("stays dark", ["bank/db"], 0),
        ("no-such-thing", [], 0),
    ],
)
def test_a_filter_finds_what_touches_it_and_changes_no_fact(show, folder, text, dark, moved):
    page = show(folder / "page.html")
    before = facts(page)
    page.get_by_role("searchbox").fill(text)
    assert facts(page) == before
    assert names(page, "impacts") == dark
    assert len(table(page, "moves")) == moved
    expect(page.locator("#plan")).to_contain_text("The plan moves 3 pods of 2 workloads")
    if not moved:
        expect(page.locator("#moves")).to_have_text(
            f"Nothing here matches “{text}”. The filter hides 3 moves."
        )
    expect(page.locator("#losses")).not_to_contain_text("Whichever zone is lost")


def test_a_namespace_has_its_own_figures_and_its_own_address(show, folder):
    page = show(folder / "page.html")
    assert tiles(page)[3:] == [13, 2, 4]
    assert [row[2] for row in table(page, "zones")] == ["3", "7", "1"]
    page.get_by_label("Namespace").select_option("bank")
    page.get_by_role("searchbox").fill("db")
    for _ in range(2):
        assert tiles(page) == [1, 2, 0, 5, 0, 4]
        assert table(page, "zones")[0] == ["b", "1", "3", "1", "1", "2"]
        assert [row[2] for row in table(page, "zones")] == ["3", "1", "1"]
        assert names(page, "placed") == ["bank/db"]
        expect(page.locator("#scope")).to_contain_text("Namespaces: only bank.")
        expect(page.locator("#plan")).to_contain_text("The plan moves no pod in bank.")
        expect(page.get_by_label("Namespace")).to_have_value("bank")
        page.reload()
    go_back(page)
    expect(page.get_by_role("searchbox")).to_have_value("")
    go_back(page)
    expect(page.get_by_label("Namespace")).to_have_value("")
    assert tiles(page)[3] == 13


def test_an_address_that_names_what_is_not_there_says_so(show, folder):
    page = show(folder / "page.html", at="#namespace=gone&cluster=other")
    expect(page.locator("#remarks")).to_contain_text("namespace gone, which is not on this page")
    expect(page.locator("#remarks")).to_contain_text("cluster other, which is not on this page")
    assert tiles(page)[0] == 3


def test_after_leaving_and_coming_back_the_controls_and_the_data_agree(show, fleet_page):
    page = show(fleet_page)

    def agree_on(cluster):
        expect(page.locator("h1")).to_have_text(cluster)
        expect(page.locator("#cluster")).to_have_value(cluster)

    agree_on(ARN)
    page.locator("#cluster").select_option("prod")
    page.goto("about:blank")
    page.go_back()
    agree_on("prod")
    expect(page.locator("#scope")).to_contain_text("2026-01-05 00:00 UTC")
    expect(page.locator("#unverified")).to_contain_text("No PodDisruptionBudget objects")
    points = page.get_by_role("img", name="Worst skew").locator("title").all_text_contents()
    assert [point.rpartition(": ")[2] for point in points] == ["4", "0", "3", "5"]
    go_back(page)
    agree_on(ARN)


def test_a_plan_has_its_totals_and_risks_and_a_veto_voids_its_gains(show, folder, tmp_path):
    page = show(folder / "page.html")
    expect(page.locator("#gains")).to_contain_text("every replica on one node: 3 → 1")
    expect(page.locator("#risks")).to_contain_text("No budget, 3 pods")
    assert names(page, "blocked") == ["bank/db", "bank/db", "lab/train"]

    plan = shutil.copytree(folder / "plan", tmp_path / "plan")
    next(plan.glob("evictions/shop/cart-*")).unlink()
    page = show(folder / "snapshot", "--plan", plan, "--no-simulate")
    expect(page.locator("#plan")).to_contain_text("Moves vetoed, and left out here: 1.")
    expect(page.locator("#gains")).to_contain_text("figures do not hold")
    assert [row[4] for row in table(page, "moves")] == ["3/0/0 → 1/1/1"] * 2
    assert table(page, "gathered")[1][4] == "no pod moves"
    expect(page.locator("#losses")).to_contain_text("was not played out")

    shutil.rmtree(plan / "evictions")
    page = show(folder / "snapshot", "--plan", plan, "--no-simulate")
    expect(page.locator("#gains")).to_have_text("Nothing, since all of the plan is vetoed.")
    expect(page.locator("#plan")).not_to_contain_text("→")


def test_a_node_is_emptied_only_if_every_pod_leaves_it(show, folder_of, tmp_path):
    workloads = {
        "web": {"pods": {"a1": 1, "a2": 1, "a3": 1, "b1": 1}},
        "bare": {"kind": "Pod", "pods": {"a2": 1}},
        "logs": {"kind": "DaemonSet", "pods": {"a1": 1}},
    }
    snapshot, plan = folder_of({n: {} for n in ("a1", "a2", "a3", "b1")}, workloads), tmp_path / "p"
    run("plan", snapshot, "--drain", f"{ZONE}=a", "--out", plan)
    (plan / "evictions/shop/web-2.yaml").unlink()
    page = show(snapshot, "--plan", plan, "--no-simulate", at="#when=after")
    expect(page.locator("#plan")).to_contain_text(
        "2 cordoned nodes will not be emptied. The plan empties 1 of the 3 nodes"
    )
    assert [(row[0], row[2], row[3].split(":")[0]) for row in table(page, "cordons")] == [
        ("a2", "keeps 1 pod", "shop/bare-0"),
        ("a3", "keeps 1 pod", "shop/web-2"),
        ("a1", "emptied", ""),
    ]
    expect(page.locator(".node", has_text="emptied")).to_have_text("a12 → 1 pod, emptied")


def test_a_plan_of_another_snapshot_is_refused(folder, folder_of, default_policy, tmp_path):
    more_nodes = NODES | {"c2": {}}  # under the same name, at the same time
    store = open_store(str(tmp_path / "store"))
    add_snapshot(store, snapshot_of(manifests(more_nodes, WORKLOADS)), default_policy)
    file = tmp_path / "page.html"
    for other in (folder_of(more_nodes, WORKLOADS), tmp_path / "store"):
        refused = run("report", other, "--plan", folder / "plan", "--out", file, code=2)
        assert "was made from another snapshot, of 'test' at 2026-01-02" in refused.stderr
        assert not file.exists()
    add_snapshot(store, snapshot_of(manifests(NODES, WORKLOADS)), default_policy)
    written(file, tmp_path / "store", "--plan", folder / "plan", "--no-simulate")


def test_the_picture_shows_a_workloads_pods_before_and_after(show, folder):
    page = show(folder / "page.html")
    assert page.locator("#picture h3").all_inner_texts() == ["apps", "apps, spot", "data"]
    page.locator("#gathered").get_by_role("link", name="shop/web").click()
    expect(page.locator("#whereabouts")).to_be_in_viewport()

    def marked():
        return page.locator(".node.holds").evaluate_all("boxes => boxes.map(box => box.title)")

    assert marked() == ["a1, 5 pods, CPU 40%, memory 1%, 3 of the workload"]
    page.get_by_role("button", name="After the plan").click()
    page.reload()
    expect(page.locator("#whereabouts")).to_contain_text("3 pods on 3 nodes in 3 zones")
    assert marked()[0] == "a1, 5 → 2 pods, CPU 14%, memory 0%, 1 of the workload"
    assert len(marked()) == 3
    page.locator(".node", has_text="a10").click()
    assert names(page, "placed") == ["shop/mail", "bank/api"]


def test_what_goes_dark_comes_before_what_stays_short_and_columns_sort(show, folder_of):
    spread = {"pods": {"a1": 1, "b1": 1}, "spread": BY_ZONE}
    workloads = {f"app{n}": spread for n in range(12)} | {"zoo": {"pods": {"b1": 1}}}
    nodes = {"a1": {}, "b1": {}}
    page = show(
        folder_of(
            nodes,
            {
                name: w | {"kind": "StatefulSet", "zonalDisk": name != "zoo"}
                for name, w in workloads.items()
            },
        )
    )
    first, second = table(page, "impacts")[:2]
    assert (first[0], first[2]) == ("shop/zoo StatefulSet", "dark until deletion")
    assert second[2] == "stays short"
    page.locator("#impacts").get_by_role("button", name="Workload").click()
    page.reload()
    assert names(page, "impacts")[::2] == [f"shop/app{n}" for n in range(5)]


def test_where_room_runs_out_no_one_outcome_is_given_as_fact(show, folder_of):
    workloads = {name: {"pods": {"a1": 1}, "cpu": 3} for name in ("api", "web")}
    page = show(folder_of({"a1": {}, "b1": {"cpu": 4}}, workloads))
    assert [row[2] for row in table(page, "impacts")] == ["may stay dark"] * 2
    expect(page.locator("#losses")).to_contain_text("The counts are of one such order.")


def test_on_a_phone_each_workload_is_beside_its_answers(show, folder):
    page = show(folder / "page.html")
    page.set_viewport_size({"width": 390, "height": 800})
    outside = """() => [...document.querySelectorAll("td, .node, input, select")]
        .filter(each => each.getBoundingClientRect().right > 390).map(each => each.innerText)"""
    assert page.evaluate(outside) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    row = page.locator("#impacts tbody tr").first
    row.scroll_into_view_if_needed()
    for text in ("bank/db", "stays dark"):
        expect(row.get_by_text(text)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("zone", "said"),
    [(None, "No node has a zone label"), ("a", "Every node is in the zone a, so its loss takes")],
)
def test_a_cluster_without_several_zones_says_so(show, folder_of, zone, said):
    nodes = {f"n{number}": {"labels": {ZONE: zone}} for number in range(6)}
    page = show(folder_of(nodes, {"web": {"pods": dict.fromkeys(nodes, 1)}}))
    expect(page.locator("#losses")).to_contain_text(said)
    assert page.locator("#placed th").all_inner_texts() == ["Workload", "Ready", "One node takes"]
    assert table(page, "placed")[0][1:] == ["6 of 6", "1 of 6"]


def test_a_namespace_whose_pods_are_all_pending_is_there(show, folder):
    page = show(folder / "page.html")
    page.get_by_label("Namespace").select_option("lab")
    assert table(page, "waiting")[0][:3] == ["lab/train ReplicaSet", "2", "train-0, train-1"]
    assert table(page, "placed")[0][1] == "0 of 2"
    expect(page.locator("#losses")).to_contain_text("Dark even now, and not counted below: lab/")


def test_other_namespaces_can_be_left_out_of_the_file(show, folder):
    selector = "kubernetes.io/metadata.name=bank"
    page = show(folder / "snapshot", "--namespace-selector", selector, "--plan", folder / "plan")
    expect(page.locator("#scope")).to_contain_text("Namespaces: only bank.")
    assert tiles(page) == [1, 2, 0, 5, 0, 4]
    assert table(page, "impacts")[0][:5] == [
        "bank/db StatefulSet",
        "b",
        "stays dark",
        "0 of 2",
        "2",
    ]
    assert "cart" not in page.content()


def test_light_and_dark(show, browser, fleet_page):
    page = show(fleet_page)

    def is_dark():
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(color.removeprefix("rgb(").partition(",")[0]) < 128

    assert not is_dark()
    page.get_by_label("Theme").select_option("Dark")
    assert is_dark()
    if browser.browser_type.name == "chromium":  # Firefox cannot be told the system's theme
        page.get_by_label("Theme").select_option("System")
        page.emulate_media(color_scheme="dark")
        assert is_dark()
    page.get_by_label("Theme").select_option("Light")
    assert not is_dark()


def test_cluster_text_stays_text(show, folder_of):
    text = "</script></title><img src=x><!--{{7*7}}"
    nodes = {"a1": {"zone": text}, "b1": {"labels": {ZONE: None}}, "c1": {}}
    page = show(folder_of(nodes, {"web": {"pods": {"a1": 1, "b1": 2}}}, cluster=text))
    expect(page.locator("h1")).to_have_text(text)
    assert page.locator("#placed th").all_inner_texts()[2:4] == ["(no zone)", text]
    expect(page.locator("#losses")).to_contain_text("1 node without a zone label")
    assert page.locator("img").count() == 0


def test_5000_nodes_draw_only_a_page_of_rows(show, folder, tmp_path):
    (cluster,) = report_data(open_session([str(folder / "snapshot")]), loses_zones=False)
    tables = cluster["tables"]
    tables["nodes"][1:] = [[f"node-{n}", "a", "", False, None, 30, n / 50, 10] for n in range(5000)]
    tables["workloads"][1:] = [
        ["shop", f"Deployment/{n}", 1, [[f"pod-{n}", n % 5000, 1]]] for n in range(20_000)
    ]
    (tmp_path / "large.html").write_text(render_page([cluster], "default"), encoding="utf-8")
    page = show(tmp_path / "large.html")
    assert page.locator("*").count() < 2000
    page.locator("#utilization").get_by_role("button", name="Show more").click()
    expect(page.locator("#utilization")).to_contain_text("110 of 5,000")
    page.get_by_role("searchbox").fill("pod-1234")
    assert table(page, "utilization") == [["node-1234", "a", "30", "25%", "10%"]]
    assert page.locator(".node").first.get_attribute("title").startswith("node-1234,")


def test_a_veto_leaves_as_many_findings_as_verify_and_the_readme_count(show, folder_of, tmp_path):
    snapshot, plan = folder_of(*tangled(), taken_at=datetime.now(UTC)), tmp_path / "plan"
    found = re.search(r"for (\d+) findings", run("plan", snapshot, "--out", plan).stdout)[1]
    shutil.rmtree(plan / "evictions")
    assert f"It leaves {found} of {found} findings." in run("verify", plan).stdout
    assert f"{found} findings cannot be mended now" in render_report(verify_plan(plan).left)
    page = show(snapshot, "--plan", plan, "--no-simulate")
    expect(page.locator("#plan")).to_contain_text(f"Findings that it leaves: {found} of {found}.")
    expect(page.locator("#plan")).to_contain_text("It expires at")
    expect(page.locator("#blocked")).to_contain_text("restore the manifest")
    expect(page.locator("#remarks")).to_be_hidden()


def test_a_plan_for_some_namespaces_names_them(show, folder_of, tmp_path):
    skewed = {"pods": {"a1": 3}, "spread": BY_ZONE}
    snapshot = folder_of(
        {"a1": {}, "b1": {}}, {"web": skewed, "pay": skewed | {"namespace": "bank"}}
    )
    said = run("plan", snapshot, "-n", "bank", "--out", tmp_path / "plan")
    assert " findings in the namespace bank" in said.stdout
    assert "only what is in the namespace bank" in (tmp_path / "plan/README.md").read_text()
    page = show(snapshot, "--plan", tmp_path / "plan", "--no-simulate")
    expect(page.locator("#plan")).to_contain_text("What gets better in bank")
    expect(page.locator("#plan")).not_to_contain_text("whole cluster")
    page = show(snapshot, "--plan", tmp_path / "plan", "--no-simulate", "-n", "shop")
    expect(page.locator("#plan")).to_contain_text("It was made only for 1 other namespace.")
    assert "bank" not in page.content()


def test_a_cluster_that_lacks_the_namespace_is_not_called_well(show, default_policy, tmp_path):
    store = open_store(str(tmp_path / "store"))
    for cluster, namespace in (("edge", "shop"), ("prod", "bank")):
        items = manifests(NODES, {"web": WORKLOADS["web"] | {"namespace": namespace}})
        add_snapshot(store, snapshot_of(items, cluster), default_policy)
    page = show(tmp_path / "store", "-n", "bank", "--no-simulate")
    expect(page.locator("h1")).to_have_text("prod")
    page.locator("#cluster").select_option("edge")
    expect(page.locator("main")).to_have_text(
        "This cluster has no namespace bank. So the page tells nothing about it.",
        use_inner_text=True,
    )


def test_what_is_down_and_an_expired_plan_are_on_the_first_screen(show, folder_of, tmp_path):
    nodes = {"a1": {}, "a2": {}, "b1": {"ready": False}, "b2": {"ready": False}}
    snapshot = folder_of(nodes, {"web": {"pods": {"a1": 1, "b1": 1}}, "db": {"pods": {"b2": 2}}})
    run("plan", snapshot, "--out", tmp_path / "plan")
    page = show(snapshot, "--plan", tmp_path / "plan", "--no-simulate")
    page.set_viewport_size(PHONE)
    assert page.locator("#remarks p").all_inner_texts() == [
        "2 of 4 nodes are NotReady, in b. That is an outage, in which a plan moves no Ready pod.",
        "1 workload has no Ready pod: shop/db.",
        "The plan has expired, so it can no longer be applied. Export and plan again.",
    ]
    expect(page.locator("#remarks")).to_be_in_viewport(ratio=1)
    expect(page.locator("#plan")).to_contain_text("It expired at 2026-01-0")


@pytest.fixture(scope="module")
def changing_page(tmp_path_factory):
    """In prod nothing is ever mended, but on the third day the policy leaves spreads out."""
    folder = tmp_path_factory.mktemp("changing")
    store = open_store(str(folder / "store"))
    nodes, on_taint = {"a1": {"taints": ["old"]}, "a2": {}, "b1": {}}, {"pods": {"a1": 1, "b1": 1}}
    for cluster, number, rules in (
        *(("prod", number, (TAINTS, SPREAD)) for number in (1, 2, 4)),
        ("prod", 3, (TAINTS,)),
        ("test", 1, (SPREAD,)),
    ):
        items = manifests(nodes, {"web": {"pods": {"a2": 3}, "spread": BY_ZONE}, "old": on_taint})
        policy = from_document(policy_document({rule: {} for rule in rules}), "policy")
        add_snapshot(store, snapshot_of(items, cluster, day(number)), policy)
    return written(folder / "page.html", folder / "store", "--no-simulate")


def test_a_change_of_policy_is_marked_and_is_no_mend(show, changing_page):
    page = show(changing_page)
    expect(page.locator("#trend")).to_contain_text(
        "The policy changed before the snapshots of 2026-01-03 00:00 UTC, 2026-01-04 00:00 UTC."
    )
    chart = page.get_by_role("img", name="Findings")
    assert chart.locator(".change").count() == 2
    strokes = [re.sub("[^ML]", "", path.get_attribute("d")) for path in chart.locator("path").all()]
    assert strokes == ["MLMM", "MLM"]


def test_a_rule_has_one_color_in_every_cluster(show, changing_page):
    def color(cluster):
        swatch = show(changing_page, at=f"#cluster={cluster}").locator("#findings .legend li")
        script = "item => getComputedStyle(item.firstChild).backgroundColor"
        return {item.inner_text(): item.evaluate(script) for item in swatch.all()}

    prod, test = color("prod"), color("test")
    assert test[SPREAD] == prod[SPREAD] != prod[TAINTS]


def test_a_value_of_the_trend_is_read_by_a_tap_or_a_key(show, changing_page):
    page = show(changing_page)
    page.set_viewport_size(PHONE)
    figure = page.locator("#trend figure").first
    figure.locator(".probe").nth(2).dispatch_event("pointerdown")
    expect(figure.locator("output")).to_contain_text(f"{TAINTS}: 1{SPREAD}: not checked")
    figure.get_by_role("slider").press("ArrowLeft")
    expect(figure.locator("output")).to_have_text(f"2026-01-02 00:00 UTC{TAINTS}: 1{SPREAD}: 1")


@pytest.fixture(scope="module")
def large_page(tmp_path_factory):
    """300 nodes with a cloud's names, and a plan. Only team-1 breaks a hard rule."""
    folder = tmp_path_factory.mktemp("large")
    hosts = [f"ip-10-0-112-{n}.eu-west-1.compute.internal" for n in range(300)]
    nodes = {name: {"zone": f"eu-west-1{'abc'[n % 3]}"} for n, name in enumerate(hosts)}
    workloads = {
        f"sharded-checkout-gateway-{team}": {
            "kind": "Deployment",
            "namespace": f"team-{team}",
            "pods": {hosts[team]: 3},
            "spread": BY_ZONE if team == 1 else [],
        }
        for team in (1, 10)
    }
    write_snapshot(snapshot_of(manifests(nodes, workloads)), folder / "snapshot")
    run("plan", folder / "snapshot", "--policy", "recommended", "--out", folder / "plan")
    return written(folder / "page.html", folder / "snapshot", "--plan", folder / "plan")


def test_the_keyboard_reaches_everything_and_never_loses_its_place(show, large_page):
    page = show(large_page)
    press = page.keyboard.press
    page.get_by_role("navigation").get_by_role("button", name="Picture").press("Enter")
    assert focused(page) == "The cluster"
    for _ in range(4):  # past the workload, and before and after
        press("Tab")
    first = focused(page)
    press("ArrowDown")
    press("ArrowRight")
    node = focused(page)
    assert first != node
    expect(page.locator("#pointed")).to_contain_text(node.removeprefix("node-"))
    press("Enter")
    expect(page.get_by_role("searchbox")).to_have_value(node.removeprefix("node-"))
    assert focused(page) == node
    press("Enter")
    press("Tab")
    assert page.evaluate("document.activeElement.closest('section').id") == "plan"

    page.locator("#gathered a").first.press("Enter")
    assert focused(page) == "workload"
    page.locator("#utilization").get_by_role("button", name="Memory").focus()
    is_covered = """() => document.activeElement.getBoundingClientRect().top
        < document.querySelector("header").getBoundingClientRect().bottom"""
    for _ in range(25):
        press("Shift+Tab")
        assert not page.evaluate(is_covered), focused(page)


def test_on_a_phone_a_tapped_node_shows_its_name_and_that_it_filters(show, large_page):
    page = show(large_page)
    page.set_viewport_size(PHONE)
    box = page.locator(".node").nth(150)
    box.scroll_into_view_if_needed()
    name, place = box.get_attribute("title").partition(",")[0], box.bounding_box()
    box.click()
    expect(page.locator("#notice")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#notice")).to_contain_text(f"{name}, 0 pods")
    expect(page.locator("#notice")).to_contain_text("hides rows of the tables")
    assert page.get_by_title(name).bounding_box() == pytest.approx(place, abs=1)
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_long_names_leave_a_moves_risks_in_sight(show, large_page):
    page = show(large_page)
    for width in (1920, 1280, 920, 390):
        page.set_viewport_size({"width": width, "height": 800})
        hidden = page.locator("#moves .scroll").evaluate("all => all.scrollWidth - all.clientWidth")
        assert hidden == 0, width


def test_more_rows_are_still_shown_after_back(show, large_page):
    page = show(large_page)
    page.locator("#utilization").get_by_role("button", name="Show more").click()
    page.locator("#gathered a").first.click()
    go_back(page)
    expect(page.locator("#whereabouts")).to_have_count(0)
    expect(page.locator("#utilization")).to_contain_text("110 of 300")


@pytest.mark.parametrize("text", ["hard", "team-1", "gateway-1"])
def test_the_filter_takes_a_whole_word_for_itself(show, large_page, text):
    page = show(large_page)
    page.get_by_role("searchbox").fill(text)
    assert set(names(page, "found")) == {"team-1/sharded-checkout-gateway-1"}


@pytest.fixture(scope="module")
def scaling_page(tmp_path_factory):
    """Zone a's pods fit in zone b only on a new node, and a budget holds the small node b2."""
    folder = tmp_path_factory.mktemp("scaling")
    nodes = {"a1": in_pool("main"), "b1": in_pool("main"), "b2": in_pool("main", cpu=2)}
    workloads = {
        "web": {"pods": {"a1": 2, "b1": 2}, "cpu": 3},
        "solo": {"pods": {"b2": 1}, "budget": {"minAvailable": 1}},
        "queue": {"pending": 1, "cpu": 5, "namespace": "lab"},
        "spare": placeholders({"b1": 1}, cpu=1) | {"kind": "Deployment", "pending": 1},
    }
    pools = [node_pool("main", limits={"cpu": "100"}), node_pool("shut", limits={"cpu": "0"})]
    items = list(manifests(nodes, workloads, pools))
    (spare,) = (i for i in items if (i["kind"], i["metadata"]["name"]) == ("Deployment", "spare"))
    spare["metadata"]["annotations"] = {"resettle.io/reserve": ZONE}
    write_snapshot(snapshot_of(items), folder / "snapshot")
    prices = {"resettle": {"prices": [{"nodeSelector": POOL, "hourly": 0.1}]}}
    (folder / "policy.json").write_text(json.dumps(policy_document({}) | prices))
    return written(folder / "page.html", folder / "snapshot", "--policy", folder / "policy.json")


def test_groups_waiting_pods_the_reserve_and_held_nodes(show, scaling_page):
    page = show(scaling_page)
    shut, main = table(page, "node-groups")
    assert main[1:] == ["3", "0 or more\nwithin its limit of 100 cpu", "yes", "a, b"]
    assert shut[4] == "Nowhere: it is at its limit of 0 cpu"
    assert names(page, "waiting") == ["lab/queue"]
    expect(page.locator("#waiting")).to_contain_text("1 pod can get a new node of main.")
    assert "shop/spare" not in names(page, "placed")

    page.get_by_label("Namespace").select_option("shop")
    assert {row[0]: row[5:8] for row in table(page, "zones")}["a"] == ["0", "2", "2"]
    expect(page.locator("#impacts")).to_contain_text("2 pods can get a new node of main.")
    expect(page.locator("#losses")).not_to_contain_text("Whichever zone is lost")
    expect(page.locator("#remarks")).to_contain_text("The reserve is too small")
    expect(page.locator("#reserve")).to_contain_text("1 placeholder has no node")
    expect(page.locator("#held")).to_contain_text("would remove 1 node, at 73.00 a month")
    assert table(page, "holds")[0][1] == "shop/solo-0"


def test_an_empty_store_has_no_report(tmp_path):
    open_store(str(tmp_path / "store")).create()
    refused = run("report", tmp_path / "store", "--out", tmp_path / "report.html", code=2)
    assert "holds no snapshot yet" in refused.stderr
    assert not (tmp_path / "report.html").exists()
