import pytest

from streamer.definitions.mappers import (
    AllowedKeyMapper,
    ChainMapper,
    FixedKeyMapper,
    IdentityMapper,
    KeyRefused,
    ProductMapper,
    StartOfDayMapper,
    Target,
)

REGIONS = AllowedKeyMapper(["us", "eu"])
REGION_AND_DAY = ProductMapper(REGIONS, StartOfDayMapper())


@pytest.mark.parametrize(
    ("mapper", "key", "result"),
    [
        (IdentityMapper(), " Zürich ", " Zürich "),
        (IdentityMapper(), "k" * 250, "k" * 250),
        (REGIONS, "eu", "eu"),
        (FixedKeyMapper("all"), "eu", "all"),
        (ChainMapper(REGIONS, FixedKeyMapper("all")), "eu", "all"),
        (REGION_AND_DAY, "eu|2026-04-23T05", "eu|2026-04-23"),
        (ProductMapper(IdentityMapper(), StartOfDayMapper(), delimiter="::"), "::20260423", "::2026-04-23"),
    ],
)
def test_maps(mapper, key, result):
    assert mapper.map(key) == (Target(result),)


@pytest.mark.parametrize(
    ("mapper", "key", "reason"),
    [
        (IdentityMapper(), "", "empty"),
        (IdentityMapper(), "k" * 251, "limit is 250"),
        (ProductMapper(IdentityMapper(), FixedKeyMapper("k" * 250)), "a|b", "252 characters"),
        (REGIONS, "EU", "allowed keys: eu, us"),
        (ChainMapper(REGIONS, FixedKeyMapper("all")), "mea", "allowed keys"),
        (REGION_AND_DAY, "eu", "2 segments"),
        (REGION_AND_DAY, "eu|soon", "'soon'"),
    ],
)
def test_refuses(mapper, key, reason):
    with pytest.raises(KeyRefused, match=reason):
        mapper.map(key)
