name: Certify the sampler
on: [push, pull_request]
permissions:
  contents: read
jobs:
  certify:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: '3.12'}
      - run: pip install vendor/nucert-*.whl
      - run: nucert certify --cmd 'python3 sampler.py' --shard "$SHARD/4" --json "shard-$SHARD.json"
        env: {SHARD: '${{ matrix.shard }}'}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with: {name: 'shard-${{ matrix.shard }}', path: 'shard-*.json'}
  verdict:
    needs: certify
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: '3.12'}
      - run: pip install vendor/nucert-*.whl
      - uses: actions/download-artifact@v4
        with: {pattern: 'shard-*', merge-multiple: true}
      - run: nucert merge shard-*.json --junit nucert.xml --html nucert.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with: {name: nucert-report, path: 'nucert.*'}
