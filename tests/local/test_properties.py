from streamer.local.properties import format_properties, node_properties


def test_every_listener_is_on_loopback():
    listeners = node_properties(1, 3, {"PLAINTEXT": 1, "SSL": 2})["listeners"]
    assert listeners == "PLAINTEXT://127.0.0.1:1,SSL://127.0.0.1:2,CONTROLLER://127.0.0.1:3"


def test_values_are_escaped_as_java_reads_them():
    assert format_properties({"password": "é\\\n😀 =x"}) == r"password=\u00e9\u005c\u000a\ud83d\ude00 =x" + "\n"
