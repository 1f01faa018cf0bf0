"""What `resettle check` prints for people."""

import re

from tests.query.fleet import run


def lines(*arguments):
    printed = run("check", *arguments, "--policy", "recommended").stdout
    return [re.split(r"\s{2,}", line) for line in printed.splitlines()]


def test_each_workload_has_one_line_and_the_worst_come_first(folder_of):
    workloads = {
        "api": {"kind": "Deployment", "pods": {"a1": 1, "b1": 1, "b2": 2}},
        "cart": {"kind": "Deployment", "pods": {"b1": 1, "b2": 1}},
        "db": {"kind": "StatefulSet", "pods": {"b1": 2}},
    }
    snapshot = folder_of({"a1": {"taints": ["old"]}, "a2": {}, "b1": {}, "b2": {}}, workloads)
    assert lines(snapshot)[2:] == [
        ["shop/db (StatefulSet)", "b1", "0", "2 spread"],
        ["shop/cart", "b", "0", "1 spread"],
        ["shop/api", "1", "1 node-taint, 1 spread"],
        [""],
        ["Findings: 5, of hard rules: 1. --details lists each."],
    ]
    detailed = lines(snapshot, "--details")
    assert ["shop", "Deployment/api", "api-0", "node-taint"] in [line[:4] for line in detailed]
    assert detailed[-1][:4] == ["shop", "5", "1", "3"]
