website:
  sidebar:
    contents:
      - index.ipynb
      - guide/tour.ipynb
      - guide/glossary.ipynb
      - section: "1. How fast, at what rhythm?"
        contents:
          - guide/how_fast.ipynb
          - questions/timescales/timescales.ipynb
      - section: "2. What moves them?"
        contents:
          - guide/what_moves_it.ipynb
          - guide/behaviour.ipynb
          - questions/explain/explain.ipynb
      - section: "3. By what mechanism?"
        contents:
          - guide/first_figure.ipynb
          - guide/law_of_motion.ipynb
          - guide/how_it_computes.ipynb
          - questions/dynamics/dynamics.ipynb
      - section: "4. More than a simpler account?"
        contents:
          - guide/is_it_more_than.ipynb
          - questions/null_test/null_test.ipynb
      - section: "5. Do two systems differ?"
        contents:
          - guide/comparing_systems.ipynb
          - questions/compare/compare.ipynb
      - paper_index.ipynb
      - section: "The papers' experiments"
        contents:
          - figures/published_values.ipynb
          - figures/mismatches.ipynb
          - figures/seeds.ipynb
          - figures/calibration.ipynb
          - figures/affine.ipynb
          - figures/stability.ipynb
          - figures/matched.ipynb
          - figures/resolution.ipynb
          - figures/capacity.ipynb
          - figures/phases.ipynb
          - figures/horizon.ipynb
          - figures/audit.ipynb
      - section: "Theory"
        contents:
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
          - theory/spectrum.ipynb
          - theory/budget.ipynb
          - theory/causes.ipynb
          - theory/attractors.ipynb
          - theory/distances.ipynb
      - section: "Your own work"
        contents:
          - guide/neural_recordings.ipynb
          - io/load.ipynb
          - guide/your_own_network.ipynb
          - guide/language_model.ipynb
          - guide/training_with_a_penalty.ipynb
          - guide/add_an_experiment.ipynb
      - section: "The engine"
        contents:
          - laws/budget/shares.ipynb
          - stats/regression/crossfit.ipynb
          - laws/budget/fitted.ipynb
          - stats/jackknife.ipynb
          - laws/noisy/filter.ipynb
          - laws/noisy/fitting.ipynb
          - paper/dense.ipynb
      - section: "Accuracy and speed"
        contents:
          - guide/coverage.ipynb
          - guide/learners.ipynb
          - guide/benchmark.ipynb
      - reference.ipynb
      - reporting/cli.ipynb
