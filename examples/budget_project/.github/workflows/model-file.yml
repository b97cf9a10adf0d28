name: Model file
on: pull_request
permissions:
  contents: read

jobs:
  size:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: main
          path: main
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install -r requirements.txt
      # If training is slow, download main's file here instead. memdig runs nothing in either file.
      - name: Save both models
        run: python main/model.py main.joblib && python model.py model.joblib
      - name: Write the diff to the job summary
        run: memdig diff main.joblib model.joblib --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Check the file against main's
        run: memdig check model.joblib --baseline main.joblib --max-growth 5% --max '1 MB'
