"""What tools leave behind. Unless git already tracks it, it stays out of a patch, with or without a .gitignore."""

# Not worth copying either.
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
DEPENDENCY_FOLDERS = (".venv", "node_modules", ".tox", ".nox")

PATTERNS = (
    *(f"{name}/" for name in CACHES),
    *DEPENDENCY_FOLDERS,
    *("*.py[co]", "*.egg-info/", ".eggs/", ".coverage", ".coverage.*", "htmlcov/", ".nyc_output/", ".gradle/"),
    *("**/build/lib/", "**/build/lib.*/", "**/build/bdist.*/", "**/build/temp.*/", "**/dist/*.whl", "**/dist/*.tar.gz"),
    *("**/target/*classes/", "**/target/maven-*/", "**/target/surefire*/", "**/target/generated-*/", "**/target/*.jar"),
    *("*.o", "*.so", "*.class", "a.out", "*.tsbuildinfo", "nohup.out", ".DS_Store"),
)

# A new folder that holds one of these is a virtual environment, a cache (Cargo's `target` is one) or a CMake build.
FOLDER_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt")
