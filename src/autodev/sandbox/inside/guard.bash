# Enforces a sandbox's limits on processes and memory, and prints the name of each limit that was hit.
#
# The supervisor sets page_kb, max_kb and max_processes, and calls `guard` ten times a second. It runs in process 1,
# which no command can signal. It uses only builtins, so that it works when no more processes can be started.

guard() {
    # Anywhere else, `kill -1` would reach the user's own processes.
    [ $$ = 1 ] || return 0
    guard_processes
    guard_memory
    report_cgroup_counter memory oom_kill memory.events memory/memory.oom_control
    report_cgroup_counter processes max pids.events pids/pids.events
}

# If there are too many processes and threads, kills them all. A fork bomb may take several rounds.
guard_processes() {
    local tasks=(/proc/[0-9]*/task/*)
    local deadline=$((SECONDS + 10))
    ((${#tasks[@]} > max_processes)) || return 0
    echo processes
    while ((${#tasks[@]} > 1 && SECONDS < deadline)); do
        kill -9 -1
        tasks=(/proc/[0-9]*/task/*)
    done
}

# If the processes together use too much memory, kills the largest.
guard_memory() {
    local process pages key kb process_kb largest_pid=
    local total_kb=0 largest_kb=0

    # This sum is quick but too high, as it counts a shared page once for each process.
    for process in /proc/[0-9]*; do
        if read -r _ pages _ <"$process/statm"; then
            ((total_kb += pages * page_kb))
        fi
    done
    ((total_kb > max_kb)) || return 0

    # This one is exact, and takes longer.
    total_kb=0
    for process in /proc/[0-9]*; do
        process_kb=0
        while read -r key kb _; do
            case $key in
                Pss_Anon: | Pss_Shmem:) ((process_kb += kb)) ;;
            esac
        done <"$process/smaps_rollup"
        ((total_kb += process_kb))
        if ((process_kb > largest_kb)); then
            largest_kb=$process_kb
            largest_pid=${process#/proc/}
        fi
    done
    if ((total_kb > max_kb)) && kill -9 "$largest_pid"; then
        echo memory
    fi
}

# In a container, the kernel enforces the limits between two polls, and counts how often it did.
# Prints the limit's name if that count has grown since the last call.
report_cgroup_counter() {
    local limit=$1 counter=$2 cgroup_v2_file=$3 cgroup_v1_file=$4
    local previous_variable=previous_count_$limit
    local file key count
    for file in "/sys/fs/cgroup/$cgroup_v2_file" "/sys/fs/cgroup/$cgroup_v1_file"; do
        [ -r "$file" ] || continue
        while read -r key count; do
            [ "$key" = "$counter" ] || continue
            if ((count > ${!previous_variable:-$count})); then
                echo "$limit"
            fi
            printf -v "$previous_variable" %s "$count"
        done <"$file"
    done
}
