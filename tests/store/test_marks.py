def test_a_mark_keeps_its_first_time_and_belongs_to_its_owner(store):
    with store.transaction():
        store.marks.add("s", ["a", "a"], 1.5)
        store.marks.add("s", ["a", "b"], 2.5)
    assert store.marks.find("s", ["a", "b", "c"]) == {"a": 1.5, "b": 2.5}
    assert store.marks.find("t", ["a"]) == store.marks.find("s", []) == {}


def test_more_marks_are_found_than_one_query_holds(store):
    digests = [str(number) for number in range(1200)]
    with store.transaction():
        store.marks.add("s", digests, 1.0)
    assert set(store.marks.find("s", digests)) == set(digests)


def test_marks_handed_over_join_those_of_the_heir(store):
    with store.transaction():
        store.marks.add("s", ["a", "b"], 2.0)
        store.marks.add("t", ["a"], 1.0)
        store.marks.hand_over("s", "t")
    assert [store.marks.find(owner, ["a", "b"]) for owner in "st"] == [{}, {"a": 1.0, "b": 2.0}]
