"""The report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from resettle.query.session import open_session
from resettle.report.data import report_data
from resettle.report.page import render_page
from resettle.snapshot.folder import write_snapshot
from resettle.store.location import open_store
from resettle.store.write import add_snapshot
from tests.builders import ZONE, manifests, snapshot_of
from tests.query.fleet import ARN, BY_ZONE, run
from tests.support.programs import unavailable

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


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        unavailable("chromium is not on PATH")
    with sync_playwright() as playwright:
        arguments = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        started = playwright.chromium.launch(executable_path=found, args=arguments)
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
    page.on("pageerror", trouble.append)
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
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    page.go_back()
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
    page.go_back()
    agree_on(ARN)


def test_a_plan_has_its_totals_and_risks_and_a_veto_voids_its_gains(show, folder, tmp_path):
    page = show(folder / "page.html")
    expect(page.locator("#gains")).to_contain_text("every replica on one node: 3 → 1")
    expect(page.locator("#risks")).to_contain_text("On-demand to spot")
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
    assert page.evaluate("document.documentElement.scrollWidth") == 390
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


def test_light_and_dark(show, fleet_page):
    page = show(fleet_page)

    def is_dark():
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(color.removeprefix("rgb(").partition(",")[0]) < 128

    assert not is_dark()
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


def test_an_empty_store_has_no_report(tmp_path):
    open_store(str(tmp_path / "store")).create()
    refused = run("report", tmp_path / "store", "--out", tmp_path / "report.html", code=2)
    assert "holds no snapshot yet" in refused.stderr
    assert not (tmp_path / "report.html").exists()
