from benchmarks.study.running import main

main()
