website:
  sidebar:
    contents:
      - index.ipynb
      - guide/tour.ipynb
      - section: "Guides"
        contents:
          - guide/reading_the_numbers.ipynb
          - guide/your_own_network.ipynb
          - guide/what_moves_it.ipynb
          - guide/learners.ipynb
          - guide/neural_recordings.ipynb
          - guide/is_it_more_than.ipynb
          - guide/comparing_systems.ipynb
          - guide/add_an_experiment.ipynb
          - guide/coverage.ipynb
          - guide/benchmark.ipynb
      - section: "Theory"
        contents:
          - paper_index.ipynb
          - theory/systems.ipynb
          - theory/oscillator.ipynb
          - theory/well_posedness.ipynb
          - theory/decomposition.ipynb
          - theory/circulation.ipynb
          - theory/currents.ipynb
          - theory/affine_covariance.ipynb
          - theory/dense_stability.ipynb
          - theory/normalized_stability.ipynb
          - theory/nearest_neighbors.ipynb
          - theory/deterministic_motion.ipynb
          - theory/small_lag.ipynb
          - theory/linear_gaussian.ipynb
          - theory/signatures.ipynb
          - theory/gaussian_bridge.ipynb
          - theory/finite_bandwidth.ipynb
          - theory/fraction_floor.ipynb
          - theory/measurement_noise.ipynb
          - theory/budget.ipynb
      - section: "Estimators"
        contents:
          - estimators/protocol.ipynb
          - estimators/dense.ipynb
          - estimators/neighbors.ipynb
          - estimators/crossfit.ipynb
          - estimators/latent.ipynb
          - estimators/exact.ipynb
          - estimators/independence.ipynb
          - analysis/intervals.ipynb
          - analysis/max_entropy.ipynb
      - section: "The papers' figures"
        contents:
          - figures/calibration.ipynb
          - figures/affine.ipynb
          - figures/stability.ipynb
          - figures/matched.ipynb
          - figures/resolution.ipynb
          - figures/capacity.ipynb
          - figures/phases.ipynb
          - figures/horizon.ipynb
          - figures/audit.ipynb
          - figures/mismatches.ipynb
          - figures/published_values.ipynb
      - section: "Reference"
        contents:
          - data/trajectories.ipynb
          - io/load.ipynb
          - data/prepare.ipynb
          - models/record.ipynb
          - models/branch.ipynb
          - analysis/geometry.ipynb
          - analysis/audit.ipynb
          - analysis/explain.ipynb
          - analysis/compare.ipynb
          - analysis/circulation.ipynb
          - analysis/null_test.ipynb
          - analysis/surrogates.ipynb
          - analysis/planes.ipynb
          - reporting/cli.ipynb
          - reference.ipynb
