# Holds a sandbox to its limits. It runs in process 1, which no command can signal, and it uses builtins alone, so
# that it works when nothing more can be started. It prints the name of each limit that it finds hit.

guard() {
    # Anywhere else, `kill -1` would reach the user's own processes.
    [ $$ = 1 ] || return 0
    guard_processes
    guard_memory
    guard_counter memory oom_kill memory.events memory/memory.oom_control
    guard_counter processes max pids.events pids/pids.events
}

guard_processes() {
    local tasks=(/proc/[0-9]*/task/*) deadline=$((SECONDS + 10))
    ((${#tasks[@]} > most_processes)) || return 0
    echo processes
    while ((${#tasks[@]} > 1 && SECONDS < deadline)); do
        kill -9 -1
        tasks=(/proc/[0-9]*/task/*)
    done
}

guard_memory() {
    local process pages key kb own total=0 most=0 largest=
    for process in /proc/[0-9]*; do
        read -r key pages key <"$process/statm" && ((total += pages * page_kb))
    done
    ((total > most_kb)) || return 0
    # That counted shared pages again and again. The exact figure takes longer to get.
    total=0
    for process in /proc/[0-9]*; do
        own=0
        while read -r key kb _; do
            case $key in Pss_Anon: | Pss_Shmem:) ((own += kb)) ;; esac
        done <"$process/smaps_rollup"
        ((total += own, own > most)) && most=$own largest=${process#/proc/}
    done
    ((total > most_kb)) && kill -9 "$largest" && echo memory
}

# In a container, the kernel enforces the limits between two looks, and counts how often it did.
guard_counter() {
    local limit=$1 counter=$2 seen=seen_$1 file key count
    for file in "/sys/fs/cgroup/$3" "/sys/fs/cgroup/$4"; do
        [ -r "$file" ] || continue
        while read -r key count; do
            [ "$key" = "$counter" ] || continue
            ((count > ${!seen:-$count})) && echo "$limit"
            printf -v "$seen" %s "$count"
        done <"$file"
    done
}
