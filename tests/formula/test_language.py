import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jsdm import JsdmError, parse_formula

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a + b + a", "1 + a + b"),
        ("a - 1", "0 + a"),
        ("-1 + a", "0 + a"),
        ("0 + a + 1", "1 + a"),
        ("a * b", "1 + a + b + a:b"),
        ("a * b - b:a", "1 + a + b"),
        ("a / b", "1 + a + a:b"),
        ("(a + b) / c", "1 + a + b + a:b:c"),
        ("b %in% a", "1 + b:a"),
        ("(a + b + c)^2", "1 + a + b + c + a:b + a:c + b:c"),
        ("(a + b)**2", "1 + a + b + a:b"),
        ("a:a", "1 + a"),
        ("a + (a * b - a)", "1 + a + b + a:b"),
        ("a + a:b - a * c", "1 + a:b"),
        ("a %in% (b + c)", "1 + a:b:c"),
        ("(a + b - 1)^2", "0 + a + b + a:b"),
        ("shared(a):b", "1 + shared(a:b)"),
        ("shared(a) / b", "1 + shared(a) + shared(a:b)"),
        ("1 + shared(0 + a)", "1 + shared(a)"),
        ("I(x^2) + soil.dry + `pH (H2O)` + größe", "1 + I(x^2) + soil.dry + `pH (H2O)` + größe"),
        ("shared(1 + x)", "0 + shared(1) + shared(x)"),
        ("offset(log(n)) + x", "1 + x + offset(log(n))"),
        ("meta_V(V=v)", "1 + meta_V(v)"),
        ("(x | g)", "1 + (1 + x | g)"),
        ("(0 + x || g)", "1 + (0 + x || g)"),
        ("(1 | a/b)", "1 + (1 | a) + (1 | a:b)"),
        ("(1 | factor(g))", "1 + (1 | g)"),
        ("latent(g, unique=FALSE, d=2)", "1 + latent(1 | g, d=2, unique=False)"),
        ("latent(1 | g, lv=~x*z)", "1 + latent(1 | g, lv=~1 + x + z + x:z)"),
        ("phylo_unique(species, rho=NULL)", "1 + phylo_indep(1 | species, rho=None)"),
        ("animal_scalar(id)", "1 + animal_indep(1 | id, common=True)"),
        ("kernel_dep(g, K)", "1 + kernel_dep(1 | g, K=K)"),
        ("column_coef(0 + x | trait)", "1 + column_coef(0 + x | trait)"),
        ("temporal_indep(g, time=t, structure='ou')", '1 + temporal_indep(1 | g, structure="ou", time=t)'),
    ],
)
def test_spellings_have_their_meaning(written, meant):
    assert str(parse_formula(f"y ~ {written}")) == f"y ~ {meant}"


@pytest.mark.parametrize(
    ("formula", "token", "message"),
    [
        ("y + x", "y + x", "one '~'"),
        ("y ~ x + $z", "$", "backticks"),
        ("y ~ soil dry", "dry", "spaces"),
        ("y ~ `soil", "`", "never closed"),
        ("y ~ log(x", "(", "never closed"),
        ("y ~ x + * z", "*", "Expected a column"),
        ("y ~ x^2", "x^2", r"Write I\(x\^2\)"),
        ("y ~ (a + b + c)^2^3", "3", "whole power"),
        ("y ~ x - z", "z", "removes nothing"),
        ("y ~ shared(x) - x", "x", "removes nothing"),
        ("y ~ x + z + -z", "-z", "no terms before it"),
        ("y ~ x - -z", "-z", "no terms before it"),
        ("y ~ (1 + x):z", "1", r"z \+ x:z"),
        ("y ~ (1) * x", "(1)", "no term to cross"),
        ("y ~ a %in% b %% c", "a %in% b %% c", r"I\(\)"),
        ("y ~ shared(0 + x)", "shared(0 + x)", "own intercepts"),
        ("y ~ 2 * x", "2", r"I\(\)"),
        ("y ~ .", ".", "Name the covariates"),
        ("y ~ 1 | g", "1 | g", "parentheses"),
        ("y ~ (1 | g | h)", "h", "one bar"),
        ("y ~ (1 | g + h)", "g + h", "A grouping is"),
        ("y ~ (0 | g)", "0", "nothing to vary"),
        ("y ~ x:(1 | g)", "(1 | g)", "top level"),
        ("y ~ laten(1 | g)", "laten(1 | g)", "Did you mean 'latent'"),
        ("y ~ phylo_dpe(g)", "phylo_dpe(g)", "Did you mean 'phylo_dep'"),
        ("y ~ dep(1 | g, d=2)", "d=2", "no argument 'd'"),
        ("y ~ latent(1 | g, 2)", "2", "need names"),
        ("y ~ latent(1 | g, d=1, d=2)", "d", "twice"),
        ("y ~ latent(1 | g, lv=x)", "x", "one-sided"),
        ("y ~ meta_V(a) + meta_V(b)", "meta_V(b)", "only once"),
        ("y ~ " + "x + " * 100 + "z ? w", "?", "cannot stand here"),
    ],
)
def test_errors_point_at_the_token(formula, token, message):
    with pytest.raises(JsdmError, match=message) as caught:
        parse_formula(formula)
    line, marks = str(caught.value).splitlines()[-2:]
    assert line[marks.index("^") : len(marks)] == token


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ " + "x + " * 50_000, "over 200,000 characters"),
        ("y ~ " + "(" * 10_000 + "x" + ")" * 10_000, "nested over 40"),
        ("y ~ " + "-" * 10_000 + "x", "nested over 40"),
        ("y ~ " + "*".join(f"x{i}" for i in range(60)), "over 2,000 terms"),
        ("y ~ (" + "+".join(f"x{i}" for i in range(300)) + ")^300", "over 2,000 terms"),
        ("y ~ (1 | " + ":".join(f"(a{i}/b{i})" for i in range(3000)) + ")", "over 40 columns"),
        ("y ~ (1 | " + "/".join(f"a{i}" for i in range(20_000)) + ")", "over 40 columns"),
        ("y ~ " + ":".join(f"x{i}" for i in range(20_000)), "over 40 factors"),
    ],
    ids=lambda value: value[:20],
)
def test_formulas_past_the_limits_are_refused(formula, message):
    with pytest.raises(JsdmError, match=message):
        parse_formula(formula)


WORDS = "y x 0 1 2 ~ + - * / : ^ | || ( ) , = ` ' ! . [ ] %in% TRUE latent( shared( offset( I( phylo_dep( lv=~ d="
names = st.one_of(st.sampled_from("abcd"), st.text(min_size=1, max_size=3).map(lambda t: f"`{t.replace('`', '_')}`"))
factors = st.one_of(names, st.builds("log({} + 1)".format, names), st.builds("I(-{}^2)".format, names))
sums = st.recursive(
    factors,
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*/:"), inner),
        st.builds(str.format, st.sampled_from(["({})", "shared({})", "shared(1 + {})", "(z + {})^2"]), inner),
    ),
    max_leaves=5,
)
TERMS = ["(1 + {} | {})", "latent({} || {}, d=2)", "phylo_scalar({} | g/{}, rho=NULL)", "latent(g, lv=~{} + {})"]
terms = st.builds(str.format, st.sampled_from([*TERMS, "offset({}) + {}", "0 + {} + meta_V({})"]), sums, names)


@seeded
@given(st.one_of(st.text(), st.lists(st.sampled_from(WORDS.split())).map(lambda words: "y ~ " + " ".join(words))))
def test_any_text_gives_a_graph_or_a_message(text):
    try:
        graph = parse_formula(text)
    except JsdmError:
        return
    assert parse_formula(str(graph)) == graph


@settings(seeded, max_examples=150)
@given(st.sampled_from(["y", "traits(a:c, -b, log(d))", "cbind(s, n - s)"]), sums, st.lists(terms, max_size=1))
@example("y", "shared(1):x", [])
@example("y", "x", ["(1 | a/(b/c))"])
def test_a_printed_graph_parses_back_to_itself(response, fixed, others):
    try:
        graph = parse_formula(f"{response} ~ {' + '.join([fixed, *others])}")
    except JsdmError as error:
        causes = ("crosses terms", "one covariate", "'.' for all", "removes nothing", "no term to cross")
        assert any(cause in str(error) for cause in causes)
        return
    assert parse_formula(str(graph)) == graph
