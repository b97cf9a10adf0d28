name: Memory
on: [push, pull_request]
permissions:
  contents: read

jobs:
  footprint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install -r requirements.txt
      - name: Check the budgets, and write the diff to the job summary
        run: pytest --memdig-report="$GITHUB_STEP_SUMMARY"
      - name: Draw the diff
        if: ${{ !cancelled() }}
        run: memdig diff tests/footprints/test_memory/classifier.json 'model.py:build()' -o diff.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: memory-diff
          path: diff.html
