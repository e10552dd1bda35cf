#include "views/term/terminal.h"

#include <curses.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ESCAPE_DELAY_MS 25

struct QsTerminal {
    SCREEN *screen;
    FILE *keyboard;
    bool unicode, colour;
};

static const short colours[QS_COLOUR_COUNT] = {
    [QS_GOOD] = COLOR_GREEN,  [QS_WARN] = COLOR_YELLOW,    [QS_BAD] = COLOR_RED,
    [QS_ACCENT] = COLOR_CYAN, [QS_MARKED] = COLOR_MAGENTA,
};

static const struct {
    int curses, key;
} function_keys[] = {
    {KEY_UP, QS_KEY_UP},
    {KEY_DOWN, QS_KEY_DOWN},
    {KEY_LEFT, QS_KEY_LEFT},
    {KEY_RIGHT, QS_KEY_RIGHT},
    {KEY_PPAGE, QS_KEY_PAGE_UP},
    {KEY_NPAGE, QS_KEY_PAGE_DOWN},
    {KEY_HOME, QS_KEY_HOME},
    {KEY_END, QS_KEY_END},
    {KEY_DC, QS_KEY_DELETE},
    {KEY_BTAB, QS_KEY_BACK_TAB},
    {KEY_BACKSPACE, QS_KEY_BACKSPACE},
    {KEY_ENTER, QS_KEY_ENTER},
};

static bool start_colours(void)
{
    const char *unwanted = g_getenv("NO_COLOR");
    if ((unwanted && *unwanted) || !has_colors() || start_color() == ERR ||
        use_default_colors() == ERR)
        return false;
    for (int colour = 1; colour < QS_COLOUR_COUNT; colour++)
        init_pair((short)colour, colours[colour], -1);
    return true;
}

static SCREEN *start_curses(FILE *keyboard)
{
    SCREEN *screen = newterm(NULL, stdout, keyboard);
    if (screen && !tigetstr("cup")) {
        endwin();
        delscreen(screen);
        return NULL;
    }
    return screen;
}

QsTerminal *qs_terminal_open(bool mouse, GError **error)
{
    FILE *keyboard = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
    SCREEN *screen = keyboard ? start_curses(keyboard) : NULL;
    QsTerminal *terminal = g_new(QsTerminal, 1);
    *terminal =
        (QsTerminal){.screen = screen, .keyboard = keyboard, .unicode = g_get_charset(NULL)};
    if (!screen) {
        const char *name = g_getenv("TERM");
        qs_error_set(error, QS_ERROR_UNSUPPORTED,
                     "cannot draw on this terminal (TERM is '%s'%s); try TERM=xterm, or use "
                     "'qscope report'",
                     name ? name : "", keyboard ? "" : ", and it has no keyboard");
        qs_terminal_close(terminal);
        return NULL;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    typeahead(-1);
    set_escdelay(ESCAPE_DELAY_MS);
    terminal->colour = start_colours();
    if (mouse) {
        mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
        mouseinterval(0);
    }
    return terminal;
}

void qs_terminal_close(QsTerminal *terminal)
{
    if (terminal->screen) {
        qs_terminal_release(terminal);
        delscreen(terminal->screen);
    }
    if (terminal->keyboard && terminal->keyboard != stdin)
        (void)fclose(terminal->keyboard);
    g_free(terminal);
}

int qs_terminal_descriptor(const QsTerminal *terminal)
{
    return fileno(terminal->keyboard);
}

static bool read_mouse(QsInput *input)
{
    MEVENT event;
    if (getmouse(&event) == ERR)
        return false;
    int key = event.bstate & BUTTON1_PRESSED   ? QS_KEY_CLICK
              : event.bstate & BUTTON4_PRESSED ? QS_KEY_UP
              : event.bstate & BUTTON5_PRESSED ? QS_KEY_DOWN
                                               : 0;
    *input = (QsInput){.key = key, .x = event.x, .y = event.y};
    return key != 0;
}

static bool translate_function_key(int code, QsInput *input)
{
    if (code == KEY_MOUSE)
        return read_mouse(input);
    *input = (QsInput){.key = QS_KEY_OTHER};
    for (size_t i = 0; i < G_N_ELEMENTS(function_keys); i++)
        if (function_keys[i].curses == code)
            input->key = function_keys[i].key;
    return code != KEY_RESIZE;
}

bool qs_terminal_read(QsTerminal *terminal G_GNUC_UNUSED, QsInput *input)
{
    wint_t code;
    int status;
    while ((status = get_wch(&code)) == KEY_CODE_YES)
        if (translate_function_key((int)code, input))
            return true;
    if (status == ERR)
        return false;
    *input = (QsInput){.key = code == '\b' ? QS_KEY_BACKSPACE : (int)code};
    if (code == 0 || !g_unichar_validate(code))
        input->key = QS_KEY_OTHER;
    return true;
}

QsCanvas *qs_terminal_new_canvas(QsTerminal *terminal)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0 &&
        is_term_resized(size.ws_row, size.ws_col)) {
        resize_term(size.ws_row, size.ws_col);
        clearok(curscr, true);
    }
    QsCanvas *canvas = qs_canvas_new(COLS, LINES, terminal->unicode);
    /* At worst, each cell needs a pair of its own. */
    canvas->has_pixels =
        terminal->unicode && terminal->colour && COLORS == 256 && COLOR_PAIRS > COLS * LINES;
    return canvas;
}

static void show_cell(const QsTerminal *terminal, int x, int y, const QsCell *cell)
{
    attr_t attributes = (cell->style & QS_BOLD ? A_BOLD : 0) | (cell->style & QS_DIM ? A_DIM : 0) |
                        (cell->style & QS_REVERSE ? A_REVERSE : 0);
    int pair = cell->upper        ? alloc_pair(cell->upper, cell->lower)
               : terminal->colour ? (int)(cell->style & QS_COLOUR_MASK)
                                  : 0;
    wchar_t text[] = {(wchar_t)cell->character, (wchar_t)cell->combining, 0};
    cchar_t shown;
    if (setcchar(&shown, text, attributes, 0, &pair) == OK)
        mvadd_wch(y, x, &shown);
}

void qs_terminal_show(QsTerminal *terminal, const QsCanvas *canvas)
{
    erase();
    for (int y = 0; y < canvas->height; y++)
        for (int x = 0; x < canvas->width; x++) {
            const QsCell *cell = &canvas->cells[y * canvas->width + x];
            if (cell->character && (cell->character != ' ' || cell->style & QS_REVERSE))
                show_cell(terminal, x, y, cell);
        }
    bool has_caret = canvas->caret_x >= 0;
    curs_set(has_caret);
    /* The terminal tests know a finished frame by where the hidden cursor rests. */
    move(has_caret ? canvas->caret_y : canvas->height - 1, MAX(canvas->caret_x, 0));
    refresh();
}

void qs_terminal_release(QsTerminal *terminal G_GNUC_UNUSED)
{
    /* A second endwin sets the terminal's modes again, which stops a job in the background. */
    if (!isendwin())
        endwin();
}
