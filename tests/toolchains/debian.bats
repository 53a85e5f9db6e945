#!/usr/bin/env bats
# Debian's larger programs find their settings in an ordinary user's job, with no option.
# shellcheck disable=SC2016 # the job's shell expands these

load ../e2e/helpers
load ../e2e/do

setup() {
    call_as user
}

@test "matplotlib draws a plot" {
    run_do -- /usr/bin/python3 -c 'import matplotlib.pyplot as plot
plot.plot([1, 2]); plot.savefig("plot.png"); print(plot.imread("plot.png").shape)'
    assert_output "(480, 640, 4)"
}

# Chromium's own sandbox refuses root, and needs namespaces, which a job cannot make.
@test "headless Chromium takes a screenshot" {
    run_do -- sh -ec 'echo "<body bgcolor=red>text" >page.html
        chromium --headless --no-sandbox --screenshot=page.png page.html >&2
        /usr/bin/python3 -c "from PIL import Image; print(Image.open(\"page.png\").getpixel((200, 200))[:3])"'
    assert_output "(255, 0, 0)"
}

@test "R runs" {
    run_do -- Rscript -e 'cat(median(1:3))'
    assert_output 2
}

@test "PHP runs, with its extensions" {
    run_do -- php -r 'echo posix_getuid() + 2;'
    assert_output 2
}

@test "Ruby runs" {
    run_do -- ruby -rjson -e 'puts [1 + 1].to_json'
    assert_output "[2]"
}

@test "LaTeX makes a PDF" {
    run_do -- sh -ec 'pdflatex "\documentclass{article}\begin{document}\$x^2\$\end{document}" >&2; head -c 4 ./*.pdf'
    assert_output %PDF
}

@test "dpkg-buildpackage builds a package under fakeroot" {
    cp -r "$BATS_TEST_DIRNAME/package" .
    give_to_caller package
    run_do --cow . -- sh -ec 'cd package; dpkg-buildpackage --no-sign --no-check-builddeps -rfakeroot-sysv >&2
        dpkg-deb --contents ../hello_1_*.deb | awk "/hello$/ { print \$1, \$2 }"
        dpkg-deb --extract ../hello_1_*.deb .; usr/bin/hello'
    assert_output "-rwxr-sr-x root/games" hello
}
