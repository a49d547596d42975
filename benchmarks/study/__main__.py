from benchmarks.study.runner import main

main()
