"""The term graph: what a formula asks for, before any data are seen. Printing one gives a formula for it."""

from dataclasses import dataclass, field

from jsdm.formula.syntax import Node


@dataclass(frozen=True)
class Product:
    """An interaction of factors. `shared` keeps one coefficient for all traits; with no factors it is `shared(1)`."""

    factors: tuple[Node, ...]
    shared: bool = False

    def __str__(self) -> str:
        text = ":".join(map(str, self.factors)) or "1"
        return f"shared({text})" if self.shared else text


@dataclass(frozen=True)
class TermSum:
    """A sum of products, in the order written."""

    intercept: bool
    products: tuple[Product, ...] = ()

    def __str__(self) -> str:
        return " + ".join([str(int(self.intercept)), *map(str, self.products)])

    @property
    def factors(self) -> tuple[Node, ...]:
        """Each factor once, in order of appearance."""
        return tuple(dict.fromkeys(factor for product in self.products for factor in product.factors))


@dataclass(frozen=True)
class CovarianceTerm:
    """A source crossed with a mode.

    Attributes
    ----------
    source
        "phylo", "animal", "kernel", "spatial", "temporal", or "" for independent levels.
    mode
        "indep", "dep", "latent", "coef" (unstructured, over the traits themselves), or "" for lme4's bare bar.
    correlated
        False for ``||``.
    drivers
        The covariates of ``lv=``.
    options
        The other named arguments, unevaluated.
    node
        The term as written, for errors to point at.
    """

    source: str
    mode: str
    design: TermSum
    grouping: tuple[Node, ...]
    correlated: bool = True
    lv_covariates: TermSum | None = None
    options: tuple[tuple[str, Node], ...] = ()
    node: Node = field(default=Node("group"), compare=False, repr=False)

    @property
    def keyword(self) -> str:
        return "_".join(filter(None, (self.source or ("column" if self.mode == "coef" else ""), self.mode)))

    def __str__(self) -> str:
        parts = [f"{self.design} {'|' if self.correlated else '||'} {':'.join(map(str, self.grouping))}"]
        parts += [f"{name}={value}" for name, value in self.options]
        parts += [f"lv=~{self.lv_covariates}"] if self.lv_covariates else []
        return f"{self.keyword}({', '.join(parts)})"


@dataclass(frozen=True)
class TermGraph:
    """A parsed formula. `known_variance` is the argument of ``meta_V``."""

    response: Node
    fixed: TermSum
    offsets: tuple[Node, ...] = ()
    terms: tuple[CovarianceTerm, ...] = ()
    known_variance: Node | None = None

    @property
    def wide(self) -> bool:
        """Whether the responses are columns, named in ``traits()``."""
        return self.response.is_call("traits")

    def __str__(self) -> str:
        parts = [str(self.fixed), *(f"offset({offset})" for offset in self.offsets), *map(str, self.terms)]
        parts += [f"meta_V({self.known_variance})"] if self.known_variance else []
        return f"{self.response} ~ {' + '.join(parts)}"
