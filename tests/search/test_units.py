import numpy as np
import pandas as pd
import pint
import pytest
from searching import NOISE, X, evaluate_law, fit_estimator, is_law

from gepkit import Model
from gepkit.core.karva import fold_tree
from gepkit.formula.expression import build_tree
from gepkit.formula.units import find_header_unit, read_unit, tabulate_units
from gepkit.functions import Builtin
from gepkit.search.problem.constraints import Constraints

PINT = pint.UnitRegistry()


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("m/s²", "m/s^2"),
        ("kg/m3", "kg/m^3"),
        ("m s-1", "m/s"),
        ("N·m", "J"),
        ("(m^2)^0.5", "m"),
        ("-", "rad"),
        ("dB", "1"),
        ("(m/s**2)**2", "m^2/s^4"),
        ("a0", "m"),
        ("1/s", "Hz"),
        ("cmH2O", "Pa"),
    ],
)
def test_equivalent_unit_notations_have_equal_dimensions(text, same):
    assert read_unit(text, "x").dimensions == read_unit(same, "x").dimensions


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["deg C", "℃", "° C", "ºC", "degrees Celsius", "DEG. C"], "degC"),
        (["W/m K", "W/mK", "W/m·K", "W/m.K", "W/m-K", "W/(mK)", "W m⁻¹ K⁻¹"], "W/(m*K)"),
        (["J/kg K", "J/kgK", "J/kg°C", "J/kg/K"], "J/(kg*K)"),
        (["W/m2K", "W/m²K", "W/m^2 K"], "W/(m^2*K)"),
        (["%RH", "wt%", "vol. %", "% w/w"], "percent"),
        (["pH", "pcs", "dimensionless"], "m/m"),
        (["cfm", "SCFM", "ft3/min"], "ft^3/min"),
        (["gpm", "GPM"], "gallon/min"),
        (["RPM", "rev/min"], "rpm"),
        (["psig", "PSIA", "psi(g)"], "psi"),
        (["mm Hg"], "mmHg"),
        (["mPas", "mPa.s"], "mPa*s"),
        (["kNm", "kN-m"], "kN*m"),
        (["KW"], "kW"),
        (["amps"], "A"),
        (["mK"], "millikelvin"),
        (["mt", "t"], "tonne"),
        (["Kg", "KG", "kgs"], "kg"),
        (["Min", "MIN"], "minute"),
        (["kmph"], "km/h"),
        (["Nm3/h", "Nm³/h", "Sm^3/h"], "m^3/h"),
        (["mg/Nm3"], "mg/m^3"),
        (["kNm2", "kNm²"], "kN*m^2"),
        (["Wm-2", "Wm⁻²"], "W/m^2"),
        (["mm:ss", "h:mm:ss"], "s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_engineering_notation_matches_pint(spellings, expected):
    reference = PINT.Quantity(1.0, expected).to_base_units()
    for text in spellings:
        unit = read_unit(text, "x")
        assert {f"[{name}]": n for name, n in unit.dimensions.items()} == reference.dimensionality
        assert unit.scale * (1 - unit.zero) == pytest.approx(reference.magnitude), text


@pytest.mark.parametrize("text", ["J/kg*K", "J/kg C", "W/mC", "ppt", "ma", "Mpa", "mD", "kNm3"])
def test_ambiguous_notation_is_refused(text):
    with pytest.raises(ValueError, match="Cannot read the unit"):
        read_unit(text, "x")


EXPONENTS = [*range(-30, -3, 3), -6, *range(-3, 3), *range(3, 31, 3)]
PREFIXES = dict(zip([*"qryzafpnµumcd", "", "da", *"hkMGTPEZYRQ"], EXPONENTS, strict=True))
SI_UNITS = "m g s A K mol cd rad sr Hz N Pa J W C V F Ω S Wb T H lm lx Bq Gy Sv kat L eV Da"


@pytest.mark.parametrize("symbol", SI_UNITS.split())
def test_no_prefixed_si_symbol_is_shadowed(symbol):
    base = read_unit(symbol, "x")
    for prefix, exponent in PREFIXES.items():
        unit = read_unit(text := prefix + symbol, "x")
        if text not in ("pH", "PH"):
            assert unit.dimensions == base.dimensions, text
            assert unit.scale / base.scale / 10.0**exponent == pytest.approx(1), text


@pytest.mark.parametrize(
    "text", ["Mt", "kBtu", "kpsi", "klb", "kft", "mrem", "mdeg", "uin", "Mgal", "Ma", "ka", "Gyr"]
)
def test_other_units_accept_common_prefixes(text):
    assert read_unit(text, "x").name == str(PINT.Unit(text))


def test_unit_scales_and_offsets_are_parsed():
    assert read_unit("km/h", "x").scale == pytest.approx(1 / 3.6)
    assert read_unit("%", "x").scale == 0.01
    assert read_unit("°C", "x")[2:] == (1, -273.15)
    assert read_unit("degF", "x")[2:] == pytest.approx((5 / 9, -459.67))
    assert (find_header_unit("a [b] speed [m/s] "), find_header_unit("speed")) == ("m/s", None)


@pytest.mark.parametrize(
    "text", ["furlongz", "m/", "(m", "m**9**9**9", "1e3 m", "(9m)⁹⁹⁹⁹⁹⁹⁹⁹⁹⁹", "m" * 500, 3, "m+s"]
)
def test_invalid_unit_error_names_its_column(text):
    with pytest.raises(ValueError, match=r"unit.* of 'x1'"):
        fit_estimator(X, NOISE, X_units=["m", text, "s"])


@pytest.mark.parametrize(
    ("inputs", "target", "cause"),
    [
        (["m", "s", "m"], "N", "no input has mass"),
        (["m/s", "m/s", ""], "m", "length and time are linearly dependent"),
        (["m", "s"], "m", "X_units has 2 unit"),
        (None, None, "needs units"),
    ],
)
def test_inconsistent_units_raise_with_cause(inputs, target, cause):
    with pytest.raises(ValueError, match=cause):
        fit_estimator(X, NOISE, X_units=inputs, y_units=target, dimensionless_constants=True)


@pytest.mark.parametrize(
    ("formula", "if_free", "if_strict"),
    [
        ("a*sin(a/b)", True, True),
        ("sqrt(a**2 + b**2)", True, True),
        ("(a**3)**0.5/sqrt(b)", True, True),
        ("a + t", False, False),
        ("a + 2*t", True, False),
        ("a*exp(t)", False, False),
        ("a*exp(-0.3*t)", True, False),
        ("a*t", False, False),
        ("a**(a/b)", False, False),
        ("max(a, b)*t**1.37*0.2", True, False),
    ],
)
def test_dimension_check_accepts_only_consistent_formulas(formula, if_free, if_strict):
    names, units = ["a", "b", "t"], [read_unit(text, "") for text in ("m", "km", "s")]
    for is_free, expected in ((True, if_free), (False, if_strict)):
        constraints = Constraints(names, 80, 80, units=tabulate_units(units, units[0], is_free))
        assert constraints.is_feasible(build_tree(Model.parse(formula, names).formula)) == expected


def test_unique_monomial_is_found_without_evaluations():
    y = evaluate_law("2*pi*sqrt(x0/x1)") + 0.01 * NOISE
    regressor = fit_estimator(
        X[:, :2], y, X_units=["m", "m/s^2"], y_units="s", dimensionless_constants=True
    )
    assert (str(regressor.model_), regressor.n_evaluations_) == ("2*pi*sqrt(x0/x1)", 0)


def test_dimensionless_groups_recover_a_six_input_law():
    inputs = np.random.default_rng(3).uniform(1, 5, (500, 6))
    law = "x3*x5 + sqrt((x2 - x3*x4)**2*x1**2 + x0**2*x1**4)"
    units = {"X_units": ["kg", "m/s", "kg*m/s", "C", "V*s/m", "V"], "y_units": "J"}
    y, options = evaluate_law(law, inputs), {"max_evaluations": 8_000_000, **units}
    # About two seeds in three succeed, and which ones depends on the CPU.
    models = (fit_estimator(inputs, y, random_state=seed, **options).model_ for seed in range(5))
    assert any(is_law(model, law, inputs=inputs) for model in models)


@pytest.mark.parametrize(
    ("law", "scales", "inputs", "target"),
    [
        ("x0**2*sin(pi*x1/90)/x2", [1, 30, 1], ["m/s", "deg", "m/s^2"], "m"),
        ("x2*(1 - (x0 + 273.15)/(x1 + 273.15))", [30, 90, 1], ["degC", "degC", "W"], "W"),
        ("sqrt(x0**2 + (x1/1000)**2)/x2", [1, 1000, 1], ["km", "m", "h"], "km/h"),
        ("x0*exp(-1.7*x1) + x2", [1, 1, 1], {"x0": "m", "x1": "s"}, "m"),
    ],
)
def test_laws_are_recovered_in_non_si_units(law, scales, inputs, target):
    y = evaluate_law(law, X * scales)
    model = fit_estimator(
        X * scales, y, X_units=inputs, y_units=target, max_evaluations=3_000_000
    ).model_
    assert is_law(model, law, inputs=X * scales)


@pytest.mark.parametrize("seed", range(4))
def test_pint_confirms_the_dimensions_of_every_front_model(seed):
    units = {"a": "m", "b": "m", "t": "s", "v": "m/s"}
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 3, (400, 4)), columns=list(units))
    y = frame["a"] * np.exp(-frame["t"]) + np.sin(frame["v"]) * frame["b"] + 0.1 * NOISE
    front = fit_estimator(frame, y, X_units=units, y_units="m", dimensionless_constants=True).front_

    def evaluate_with_units(symbol, arguments):
        if isinstance(symbol, Builtin):
            return symbol.apply(*arguments)
        return PINT.Quantity(frame[symbol][0], units[symbol]) if symbol in units else symbol

    assert len(front) > 1
    for model in front:
        powers = dict(fold_tree(model.formula, evaluate_with_units).dimensionality)
        assert (powers.pop("[length]"), *powers.values()) == pytest.approx((1, *[0] * len(powers)))


GRID = np.array([(a, b) for a in range(10) for b in range(10)], float)


@pytest.mark.parametrize(
    ("law", "inputs", "X_units", "y_units"),
    [
        ("sqrt(x0**2 + x1**2)", GRID, ["m", "m"], "m"),
        ("x0/x1", X[:, :2], ["m", "s"], None),
        ("x2*(x0 + 273.15)/(x1 + 273.15)", X * [20, 30, 1], ["degC", "degC", "Pa"], "Pa"),
        ("(x0 + x1)/2", X[:, :2] * 20, pd.Series({"x1": "°C", "x0": "°C"}), {"y": "°C"}),
    ],
)
def test_laws_are_recovered_with_dimensionless_constants(law, inputs, X_units, y_units):
    options = {"X_units": X_units, "y_units": y_units, "dimensionless_constants": True}
    assert is_law(
        fit_estimator(inputs, evaluate_law(law, inputs), **options).model_, law, inputs=inputs
    )


def test_bound_has_the_unit_of_y():
    options = {"X_units": ["m"] * 3, "y_units": "m", "dimensionless_constants": True}
    model = fit_estimator(
        X, evaluate_law("max(x0 - x1, 0.1)"), bounds=(0.1, None), **options
    ).model_
    assert model.r2 > 0.98


@pytest.mark.parametrize(
    ("law", "expected"),
    [("x0*x1", "1*(x0*x1)"), ("x0 + x2", "x0 + 1*x2"), ("x0*sin(x2)", "x0*sin(1*x2)")],
)
def test_factor_of_one_is_printed_when_it_has_a_unit(law, expected):
    options = {"X_units": ["m", "m/s", "s"], "y_units": "m", "max_evaluations": 10**6}
    assert str(fit_estimator(X, evaluate_law(law), **options).model_) == expected
