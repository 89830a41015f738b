from streamer.messages.run_ids import RunIds


def test_run_ids_are_told_apart_whatever_their_form():
    ids = ["t-0-1", "t-0-01", "t-0-4097", "t-0-0", "t-0-", "t-1-1", "1", "t-0-\u0661", "t-0-" + "9" * 30]
    for added in ids:
        some = RunIds()
        some.add(added)
        assert [each for each in ids if each in some] == [added]
