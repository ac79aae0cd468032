// Runs llama.cpp's test-backend-ops on each line of ops.txt. That program passes cases that
// the backend refuses, so here a refusal fails, and so does a line that selects nothing.
// Usage: listed-ops BACKEND
#include "device.h"

#include <cstdio>
#include <cstdlib>
#include <err.h>
#include <fstream>
#include <regex>
#include <sstream>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

namespace {

constexpr const char * list_path = "/in/sycl-checks/ops.txt";
constexpr const char * program = "/in/test-backend-ops/bin/test-backend-ops";
// As steps/test-backend-ops.sh has it.
constexpr int some_value_is_wrong = 3;

struct Counts {
    int passed = 0, refused = 0, wrong = 0;
};

// Returns the program's stdout, which is CSV, and how it ended.
std::string run(const std::string & op, const std::string & parameters, int & status) {
    int ends[2];
    if (pipe(ends) != 0) err(1, "pipe");
    const pid_t child = fork();
    if (child < 0) err(1, "fork");
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execl(program, program, "test", "-b", "SYCL0", "--output", "csv", "-o", op.c_str(), "-p", parameters.c_str(), nullptr);
        err(127, "%s", program);
    }
    close(ends[1]);
    std::string output;
    char buffer[4096];
    for (ssize_t count; (count = read(ends[0], buffer, sizeof buffer)) > 0;) output.append(buffer, count);
    close(ends[0]);
    if (waitpid(child, &status, 0) < 0) err(1, "waitpid");
    return output;
}

Counts count(const std::string & output) {
    // The columns are the device, op, parameters, mode, whether it is supported, and the error.
    static const std::regex row(R"re("SYCL0","([^"]*)","([^"]*)","test","([01])","([^"]*)")re");
    Counts counts;
    std::istringstream lines(output);
    std::smatch found;
    for (std::string line; std::getline(lines, line);) {
        if (!std::regex_search(line, found, row)) continue;
        const bool supported = found[3] == "1", right = supported && (is_simulated() || found[4].length() == 0);
        (right ? counts.passed : supported ? counts.wrong : counts.refused)++;
        if (!right) printf("%s: %s\n", supported ? "WRONG" : "REFUSED", line.c_str());
    }
    return counts;
}

}  // namespace

int main(int argc, char ** argv) {
    if (argc != 2) errx(2, "usage: listed-ops BACKEND");
    begin_check();
    setenv("GGML_BACKEND_PATH", argv[1], 1);

    std::ifstream list(list_path);
    if (!list) err(1, "%s", list_path);
    Counts total;
    const char * verb = is_simulated() ? "launched" : "passed";
    std::vector<std::string> broken;
    for (std::string line; std::getline(list, line);) {
        std::string op, parameters;
        std::istringstream words(line);
        if (!(words >> op) || op[0] == '#') continue;
        if (!(words >> parameters)) errx(1, "bad line: %s", line.c_str());
        // First, so that a hang leaves the op as the last output.
        printf("%-24s ", op.c_str());
        int status;
        const Counts counts = count(run(op, parameters, status));
        printf("%d %s, %d refused, %d wrong\n", counts.passed, verb, counts.refused, counts.wrong);
        const bool is_expected = WIFEXITED(status) && WEXITSTATUS(status) == some_value_is_wrong && (is_simulated() || counts.wrong > 0);
        const bool broke_off = status != 0 && !is_expected;
        if (broke_off || counts.passed + counts.refused + counts.wrong == 0) {
            printf("BROKEN: %s %s: %s\n", op.c_str(), parameters.c_str(), broke_off ? "the program failed" : "no such case");
            broken.push_back(op);
        }
        total = {total.passed + counts.passed, total.refused + counts.refused, total.wrong + counts.wrong};
    }
    printf("%d cases %s, %d refused, %d wrong; %zu lines broken", total.passed, verb, total.refused, total.wrong, broken.size());
    for (const std::string & op : broken) printf(" (%s)", op.c_str());
    printf("%s\n", is_simulated() ? ("; " + simulation_note()).c_str() : "");
    return total.passed > 0 && total.refused + total.wrong == 0 && broken.empty() ? 0 : 1;
}
