# Fails unless every model's evidence in decisions/ is fresh and passes.
# It reads only files in git: it needs no images, no GPU and no credentials.
name: gate

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.11"
          activate-environment: true
      # Other releases of clinigate or its libraries than those that trained make the evidence stale.
      - name: Install the pinned releases
        run: uv pip install --torch-backend cpu --requirements requirements.txt
      # With these three secrets set, the gate also checks the shared registry's champion.
      - name: Gate
        env:
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
        run: clinigate gate --summary "$GITHUB_STEP_SUMMARY"
