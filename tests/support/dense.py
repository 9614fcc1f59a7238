"""Slow references, straight from the covariance equation. Cells are ordered by trait and then by row."""

from dataclasses import replace

import numpy as np
from scipy import stats

from jsdm.engine.parameters import ParameterLayout
from jsdm.families import Gaussian


def design_matrix(design):
    return (design.weights[:, :, None] * design.features[design.feature][:, None]).reshape(len(design), -1).T


def source_covariance(block, parameters):
    if block.source is None:
        return np.eye(block.levels)
    source = block.source
    precision = source.matrix(source.precision(parameters[block.source_slice]).values).toarray()
    projection = source.projection.toarray()
    K, rho = projection @ np.linalg.solve(precision, projection.T), block.strength(parameters)
    return rho * K + (1 - rho) * np.diag(K.diagonal())


def moments(problem, x):
    """The mean and covariance of every cell's linear predictor."""
    layout = ParameterLayout(problem)
    mean = np.broadcast_to(problem.offset, problem.y.shape).ravel() * 1.0
    if len(problem.fixed):
        mean = mean + design_matrix(problem.fixed) @ x[layout.fixed]
    covariance = np.diag(np.broadcast_to(problem.variance, problem.y.shape).ravel() * 1.0)
    for term, at in zip(problem.terms, layout.terms):
        loaded = design_matrix(term.design) @ term.block.factor(x[at.block])
        level = np.repeat(term.level, problem.rows) if term.on_traits else np.tile(term.level, problem.traits)
        covariance += loaded @ loaded.T * source_covariance(term.block, x[at.block])[np.ix_(level, level)]
        if len(term.lv_covariates):
            shift = term.lv_covariates.T @ x[at.lv].reshape(len(term.lv_covariates), -1)
            mean = mean + (loaded[:, : shift.shape[1]] * np.tile(shift, (problem.traits, 1))).sum(axis=1)
    return mean, covariance


def gaussian_loglik(problem, x):
    mean, covariance = moments(problem, x)
    noise = ParameterLayout(problem).phi(x)[0] ** 2 + problem.floor
    seen = problem.observed.ravel()
    covariance = (covariance + np.diag(np.repeat(noise, problem.rows)))[np.ix_(seen, seen)]
    residual = (problem.y.ravel() - mean)[seen]
    loglik = -0.5 * (np.linalg.slogdet(2 * np.pi * covariance)[1] + residual @ np.linalg.solve(covariance, residual))
    if problem.reml:
        X = design_matrix(problem.fixed)[seen]
        loglik -= 0.5 * np.linalg.slogdet(X.T @ np.linalg.solve(covariance, X) / (2 * np.pi))[1]
    return loglik


def cell_loglik(problem, x, eta):
    """Each cell's weighted log-density."""
    eta, out = eta.reshape(problem.y.shape), np.zeros(problem.y.shape)
    for family, traits, size, phi in problem.by_family(ParameterLayout(problem).phi(x)):
        if isinstance(family, Gaussian):
            family = replace(family, floor=problem.floor[traits, None])
        out[traits] = family.logpdf(problem.y[traits], size, eta[traits], phi)
    return (out * problem.weights * problem.observed).ravel()


def laplace_loglik(problem, x):
    """The Laplace approximation in whitened effects, with the density's derivatives by finite differences."""
    mean, covariance = moments(problem, x)
    values, vectors = np.linalg.eigh(covariance)
    root, h = vectors * np.sqrt(values.clip(min=0)), 1e-3
    u = np.zeros(len(mean))
    for _ in range(200):
        a, b, c, d, e = (cell_loglik(problem, x, mean + root @ u + k * h) for k in (-2, -1, 0, 1, 2))
        score, weight = (a - 8 * b + 8 * d - e) / (12 * h), (a - 16 * b + 30 * c - 16 * d + e) / (12 * h**2)
        gradient = root.T @ score - u
        if np.abs(gradient).max() < 1e-8:
            break
        step = np.linalg.solve(np.eye(len(u)) + (root.T * weight.clip(min=0)) @ root, gradient)
        u += step / max(1, np.abs(root @ step).max())
    return c.sum() - 0.5 * (u @ u + np.linalg.slogdet(np.eye(len(u)) + (root.T * weight) @ root)[1])


def brownian(tree, labels):
    """The shared path length of each pair of nodes, over the tree's greatest depth."""
    paths = np.eye(len(tree.parent))
    for node in range(1, len(paths)):
        paths[node] += paths[tree.parent[node]]
    shared = (paths * tree.length) @ paths.T
    at = [tree.labels.index(label) for label in labels]
    return shared[np.ix_(at, at)] / shared.max()


def kronecker_loglik(values, mean, K, rho, Sigma, sigma, level):
    """The likelihood of a (rows, traits) table whose rows are replicates of related levels."""
    K = rho * K + (1 - rho) * np.diag(K.diagonal())
    covariance = np.kron(K[np.ix_(level, level)], Sigma) + sigma**2 * np.eye(values.size)
    return stats.multivariate_normal.logpdf((values - mean).ravel(), cov=covariance)


def numeric_gradient(function, x, step=1e-5):
    return np.array([(function(x + step * e) - function(x - step * e)) / (2 * step) for e in np.eye(len(x))])
