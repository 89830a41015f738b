import json
import re

import pytest

from tests.deploy.tools import CHART, DASHBOARDS, ROOT, TOOLS, missing, read_yaml, run

PANEL_SCHEMAS = {"stat": "Stat", "bargauge": "BarGauge", "timeseries": "TimeSeries"}

# Grafana publishes its schema as TypeScript types. JSON has only the values of their enums, and Grafana fills in
# the options that a panel leaves out.
PREAMBLE = """
import type { Dashboard, GraphFieldConfig } from "@grafana/schema";
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
type Some<T> = T extends object ? { [K in keyof T]?: Some<T[K]> } : T;
"""


def check_against_schema(dashboard, folder, succeeds=True):
    modules = TOOLS / "node/node_modules"
    if not (modules / "@grafana/schema").exists():
        missing("@grafana/schema")
    lines = [PREAMBLE, f"({json.dumps(dashboard, indent=1)}) satisfies Json<Dashboard>;"]
    for kind, name in PANEL_SCHEMAS.items():
        module = f"@grafana/schema/dist/esm/raw/composable/{kind}/panelcfg/x/{name}PanelCfg_types.gen"
        lines.append(f'import type {{ Options as {name} }} from "{module}";')
    for panel in dashboard["panels"]:
        lines.append(f"({json.dumps(panel['options'])}) satisfies Some<Json<{PANEL_SCHEMAS[panel['type']]}>>;")
        custom = panel["fieldConfig"]["defaults"].get("custom", {})
        lines.append(f"({json.dumps(custom)}) satisfies Some<Json<GraphFieldConfig>>;")
    (folder / "node_modules").symlink_to(modules)
    (folder / "dashboard.ts").write_text("\n".join(lines))
    options = ["--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "preserve"]
    return run("tsc", *options, "dashboard.ts", cwd=folder, succeeds=succeeds)


@pytest.mark.extended
@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_fits_the_schema_of_the_grafana_in_compose(name, tmp_path):
    check_against_schema(DASHBOARDS[name], tmp_path)
    version = json.loads((tmp_path / "node_modules/@grafana/schema/package.json").read_text())["version"]
    assert read_yaml(ROOT / "docker-compose.yaml")["services"]["grafana"]["image"] == f"grafana/grafana:{version}"


@pytest.mark.extended
def test_the_schema_check_finds_mistakes(tmp_path):
    text = json.dumps(DASHBOARDS["service-health.json"])
    mistakes = {"maxDataPoints": "maxPoints", "absolute": "absolut", "graphMode": "graphMood", "bars": "barz"}
    for right, wrong in mistakes.items():
        text = text.replace(f'"{right}"', f'"{wrong}"', 1)
    complaints = check_against_schema(json.loads(text), tmp_path, succeeds=False)
    assert [wrong for wrong in mistakes.values() if wrong not in complaints] == []


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_have_units_and_their_own_place_and_use_declared_variables(name):
    dashboard = DASHBOARDS[name]
    cells = []
    for panel in dashboard["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert all('job="$job"' in target["expr"] for target in panel["targets"])
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += [(column, row) for column in range(x, x + width) for row in range(y, y + height)]
    assert len(cells) == len(set(cells))
    used = set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(dashboard["panels"])))
    assert used == {variable["name"] for variable in dashboard["templating"]["list"]}


def test_panels_and_alerts_use_the_metrics_of_the_manual_and_leave_none_out():
    listed = set(re.findall(r"^\| `(streamer_\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE))
    text = json.dumps(DASHBOARDS) + (CHART / "rules/alerts.yaml").read_text()
    assert {re.sub("_(bucket|count|sum)$", "", name) for name in re.findall(r"streamer_\w+", text)} == listed
