# The versions that twenty public reports say work and fail. Model-labelled, from excerpts of each thread,
# before `triage` was run on them. A whole thread may name more. docs/triage.md has the method.
repository: https://github.com/vllm-project/vllm
issues:
  5454: {good: [0.8.4], bad: [0.5.0, 0.9.0, 0.10.0]}
  6370: {good: [], bad: [0.5.1]}
  7003: {good: [], bad: [0.5.3.post1]}
  10589: {good: [0.6.3.post1], bad: []}
  12438: {good: [], bad: [324960a95c00112ce6b9b858d9311da1597cfb8b]}
  13260: {good: [], bad: [0.7.2]}
  13273: {good: [], bad: [bbd2f98]}
  14449: {good: [], bad: [0.7.3]}
  15085: {good: [0.7.3], bad: [0.8.0]}
  15561: {good: [], bad: []}
  18493: {good: [0.9.2], bad: [0.10.1]}
  20671: {good: [], bad: [0.9.2]}
  21034: {good: [0.9.1], bad: [0.9.2]}
  26006: {good: [], bad: [0.10.2]}
  29349: {good: [], bad: []} # 0.11.1 fixes another bug
  29968: {good: [], bad: [0.12.0]}
  39809: {good: [], bad: [0.19.0]}
  40756: {good: [0.20.0], bad: [0.19.1]}
  43559: {good: [c48b2b83b], bad: []}
  54360: {good: [0.24.0], bad: [6f7df92a8]}
