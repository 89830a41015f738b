import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import times
from streamer.errors import InputError
from streamer.templates.jinja import RUN_FIELDS, Template
from tests.support.runs import a_run

TICK = times.parse_instant("2026-04-23T06:00:00Z", "tick")


@pytest.fixture(scope="module")
def sql(tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "query.sql"

    def render(template, key=None, encoding="utf-8", **fields):
        path.write_text(template, encoding)
        return a_run("t", key, **fields).render(path)

    return render


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ dag_run.partition_key[:10] }}", "2026-04-22"),
        ("{{ ds }} {{ ds_nodash }} {{ ts }}", "2026-04-23 20260423 2026-04-23T06:00:00+00:00"),
        ("{{ logical_date.subtract(days=1).strftime('%d') }}", "22"),
        ("{{ events[0].extra.note }}", "{{ 7 * 7 }}"),
        ("{{ params }} {{ run.events | map(attribute='asset') | list }}", '{"size": 3} ["a"]'),
        ("{{ run.revision | default(0) }} {{ run.revision is none }} {{ 1 if run.revision else 2 }}", "0 True 2"),
    ],
)
def test_what_a_template_can_use(template, expected):
    run = a_run("t", "2026-04-22T00:00:00", logical_date=TICK, extra={"note": "{{ 7 * 7 }}"}, params={"size": 3})
    assert Template(template, "here").render(run) == expected


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ ds }}", "has no ds.*use the partition key"),
        ("{{ dag_run.logical_date.year }}", "has no logical_date.*use the partition key"),
        ("{{ partiton_key }}", "did you mean 'partition_key'"),
        ("{{ params.size }}", "no attribute 'size'"),
        ("{{ params.items }}", "is a method"),
        ("{{ events[0].source }}", "is null"),
        ("{{ run.__class__ }}", "unsafe"),
        ("{{ run.render('x') }}", "no attribute 'render'"),
        ("\n{{ run", "line 2"),
        ("{% include 'x' %}", "no loader"),
    ],
)
def test_a_mistake_in_a_template_is_named(template, cause):
    with pytest.raises(InputError, match=f"^here: .*{cause}"):
        Template(template, "here").render(a_run("t", "k"))


def test_a_wrong_field_of_the_run_is_found_before_there_is_a_run():
    with pytest.raises(InputError, match="no attribute 'partiton_key'; did you mean 'partition_key'"):
        Template("{{ dag_run.partiton_key }}", "here")
    assert set(json.loads(Template("{{ run | tojson }}", "here").render(a_run()))) == set(RUN_FIELDS)
    assert Template("{% for run in events %}{{ run.asset }}{% endfor %}", "here").render(a_run()) == "a"


@pytest.mark.parametrize(
    ("template", "key", "expected"),
    [
        ("where k = '{{ partition_key }}'\n", "x'; drop table t; --", "where k = 'x''; drop table t; --'\n"),
        ("-- it's\n/* it's */ '{{ partition_key | safe }}'", "o'b", "-- it's\n/* it's */ 'o''b'"),
        ("'it''s {{ partition_key }}'", "o'b", "'it''s o''b'"),
        ("limit {{ partition_key }}", "10", "limit 10"),
        ("1-{{ partition_key | int }}, {{ 1 < 2 }}", "-5", "1- -5, true"),
        ("from sales_{{ partition_key }}", "eu_2", "from sales_eu_2"),
        ("from {{ partition_key | identifier }}", "eu", "from eu"),
        ("from {{ params.table }} -- {{ partition_key }}", "2026-04-23", "from shop.sales -- 2026-04-23"),
        ('from "{{ partition_key }}"', "eu west", 'from "eu west"'),
        ("like '%' escape '\\' and d = '{{ partition_key }}'", "2026-04", "like '%' escape '\\' and d = '2026-04'"),
        ("({% for k in partition_key.split('|') %}'{{ k }}',{% endfor %})", "a'|b", "('a''','b',)"),
        ("'{{ {'k': partition_key} | tojson }}'", "o'b", """'{"k": "o''b"}'"""),
    ],
)
def test_sql_is_filled_in(sql, template, key, expected):
    assert sql(template, key, params={"table": "shop.sales"}) == expected


@pytest.mark.parametrize(
    ("template", "key", "cause"),
    [
        ("'{{ partition_key }}'", "x\\", "backslashes"),
        ("'\\{{ partition_key }}'", "x", "backslashes"),
        ("'{{ partition_key }}'", "' or 1", "three quotes"),
        ("'{{ partition_key }}'", "${env:HOME}", "Spark and Hive"),
        ("'{{ partition_key }}'", "a\x1ab", "control character"),
        ("id = {{ partition_key }}", "1 or 1=1", "put it in single quotes"),
        ("id = {{ partition_key }}", "id", "put it in single quotes"),
        ("day = {{ partition_key }}", "2026-04-23", "put it in single quotes"),
        ("from {{ params.table ~ partition_key }}", " union select 1", "outside a string"),
        ("from sales_{{ partition_key }}", "eu, secrets", "outside a string"),
        ("from {{ partition_key | identifier }}", "a.b", "not an identifier"),
        ("-- it's\nid = {{ partition_key }}", "1 or 1=1", "outside a string"),
        ("-- {{ partition_key }}", "x\ndrop table t", "in a comment"),
        ("/* '{{ partition_key }}' */", "*/ drop table t /*", "in a comment"),
        ("/* /* */ '{{ partition_key }}' */", "*/ drop table t /*", "in a comment"),
        ("/*! {{ partition_key }} */", "union select 1", "outside a string"),
        ("# it's\nid = {{ partition_key }} and '' = ''", "1 or 1=1", "dialects disagree"),
        ("'a\\' , '{{ partition_key }}'", "or 1=1", "dialects disagree"),
        ('"{{ partition_key }}"', 'x" or "', "quoted name"),
        ("`{{ partition_key }}`", "x`", "quoted name"),
        ("q'[{{ partition_key }}]'", "x]' or 1", "special string"),
        ("$$ '{{ partition_key }}' $$", "$$; drop table t", "dollar quotes"),
        ("{% filter replace('x', partition_key) %}x{% endfilter %}", "drop", "hide values"),
        ("{% block b %}'{{ partition_key }}'{% endblock %}{{ self.b() }}", "k", "cannot be used as a value"),
    ],
)
def test_sql_refuses_what_cannot_be_made_safe(sql, template, key, cause):
    with pytest.raises(InputError, match=f"query.sql: .*{cause}"):
        sql(template, key, params={"table": "sales"})


@given(st.text(alphabet="'\"`\\-/*#;$[]{}\n aé%", min_size=1, max_size=12))
def test_a_database_reads_back_exactly_the_value(sql, key):
    try:
        query = sql("select '{{ partition_key }}', 'and {{ partition_key }}'", key)
    except InputError:
        assert "\\" in key or "${" in key or key.startswith("'")
        return
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(query).fetchall() == [(key, f"and {key}")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_sql_files_from_windows(sql, encoding):
    assert sql("select 'é{{ partition_key }}'\r\n", "k", encoding) == "select 'ék'\n"


def test_a_missing_sql_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.sql"):
        a_run().render(tmp_path / "absent.sql")
